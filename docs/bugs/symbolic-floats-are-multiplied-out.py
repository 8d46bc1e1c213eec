import torch


def f(x, n):
    return x * (12 * (4 / 3 - n) // 2)


x = torch.ones(1)
expected, actual = f(x, 1).item(), torch.compile(f, dynamic=True)(x, 1).item()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: 2.0 != 1.0
