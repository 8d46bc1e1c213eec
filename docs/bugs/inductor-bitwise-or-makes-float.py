import torch


def f(x, n):
    return x * (n | 4)


x = torch.tensor([5, 5])
expected = f(x, 2).dtype
actual = torch.compile(f, dynamic=True)(x, 2).dtype
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: torch.float32 != torch.int64
