import torch


def f():
    return torch.arange(4).bool().fmod(2)


expected = f().tolist()
actual = torch.compile(f)().tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [0, 1, 0, 1] != [0, 1, 1, 1]
