import torch


def f():
    return torch.arange(4) * 2_000_000_000


expected = f().tolist()
actual = torch.compile(f)().tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [0, 2000000000, -294967296, 1705032704] != [0, 2000000000, 4000000000, 6000000000]
