import torch
import torch.nn.functional as F


def f(x):
    return F.pixel_unshuffle(x, 2)


x = torch.ones(0, 2, 2)
expected = f(x).shape
actual = torch.compile(f)(x).shape
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: torch.Size([0, 1, 1]) != torch.Size([0, 2, 2])
