import torch


def f(x):
    return torch.full_like(x, 2**31 - 1).cumsum(1)


x = torch.zeros(2, 4, dtype=torch.int32)
expected, actual = f(x)[0, -1].item(), torch.compile(f)(x)[0, -1].item()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: 4294967292 != 8589934588
