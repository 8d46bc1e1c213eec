import torch


def f(x):
    return x[torch.arange(-5, 4).fmod(3)]


x = torch.arange(12.0)[3:]
expected = f(x).tolist()
actual = torch.compile(f)(x).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [1.0, 2.0, 3.0, 1.0, 2.0, 3.0, 4.0, 5.0, 3.0] != [10.0, 11.0, 3.0, 10.0, 11.0, 3.0, 4.0, 5.0, 3.0]
