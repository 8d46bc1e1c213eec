import torch


def f(x):
    return x[torch.arange(-5, 4).fmod(3)]


x = torch.arange(12)[3:]
expected = f(x).tolist()
actual = torch.compile(f)(x).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [1, 2, 3, 1, 2, 3, 4, 5, 3] != [10, 11, 3, 10, 11, 3, 4, 5, 3]
