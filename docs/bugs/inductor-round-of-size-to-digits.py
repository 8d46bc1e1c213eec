import torch


def f(n):
    return round(3 / n, 1)


expected = f(20)
actual = torch.compile(f, dynamic=True)(20)
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: 0.2 != 0.1
