import torch


def f(x):
    remainder = torch.sym_max(2 * x.numel(), -2) % 6
    return x + 1 if remainder == 4 else x - 1


x = torch.zeros(2)
expected = f(x).tolist()
actual = torch.compile(f, backend="eager", dynamic=True)(x).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [-1.0, -1.0] != [1.0, 1.0]
