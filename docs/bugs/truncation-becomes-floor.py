import torch


def f(x):
    return x + 1 if int(-x.size(0) / 7) == 0 else x - 1


x = torch.zeros(2)
expected = f(x).tolist()
actual = torch.compile(f, backend="eager", dynamic=True)(x).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [-1.0, -1.0] != [1.0, 1.0]
