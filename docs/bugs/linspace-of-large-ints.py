import torch


def f(start):
    return torch.linspace(start, 2, 1, dtype=torch.int64)


start = torch.tensor(2**53 + 1)
expected, actual = f(start).item(), torch.compile(f)(start).item()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: 9007199254740992 != 9007199254740993
