import torch
import torch.nn.functional as F


def f(x):
    return F.avg_pool2d(x, 2, ceil_mode=True).sum()


x = torch.ones(1, 2, 3, requires_grad=True)
expected = torch.autograd.grad(f(x), x)[0][0, 0].tolist()
actual = torch.autograd.grad(torch.compile(f)(x), x)[0][0, 0].tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [0.25, 0.25, 0.25] != [0.25, 0.25, 0.5]
