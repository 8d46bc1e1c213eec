import torch


def f(x, y):
    x.add_(10)
    return y[1]


def inputs():
    x = torch.arange(8.0).view(4, 2).clone()
    return x, x[2:]


expected = f(*inputs()).tolist()
actual = torch.compile(f, backend="aot_eager")(*inputs()).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [12.0, 13.0] != [16.0, 17.0]
