import torch


def f(x):
    rows, columns = x.shape
    return (rows + torch.sym_ite(rows <= rows & 3, -rows, -1 - columns)) / 1


x = torch.ones(10, 8)
expected = f(x)
actual = torch.compile(f, dynamic=True)(x)
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: 0.0 != 1.0
