import torch


def f(n):
    return (-2) ** n


expected = f(4)
actual = torch.compile(f, backend="aot_eager", dynamic=True)(4)
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: -16 != 16
