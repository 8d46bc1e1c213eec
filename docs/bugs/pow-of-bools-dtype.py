import torch


def f(x):
    return torch.zeros(1, dtype=x.pow(True).dtype)


x = torch.tensor([True, False])
expected = f(x).dtype
actual = torch.compile(f)(x).dtype
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: torch.int64 != torch.bool
