import torch


def f(x):
    return x + (-2 - x.size(0)) % -2


x = torch.zeros(2)
expected = f(x).tolist()
actual = torch.compile(f, dynamic=True)(x).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [-4.0, -4.0] != [0.0, 0.0]
