import torch
import torch.nn.functional as F


def f(x, target):
    return F.huber_loss(x, target)


x, target = torch.zeros(2), torch.ones(2, dtype=torch.float64)
expected = f(x, target).dtype
actual = torch.compile(f)(x, target).dtype
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: torch.float64 != torch.float32
