import torch


def f(x, n):
    return x + 1 if 0 ** (n % 3) == 1 else x - 1


x = torch.zeros(1)
expected = f(x, 9).tolist()
actual = torch.compile(f, backend="eager", dynamic=True)(x, 9).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [-1.0] != [1.0]
