import torch


def f(x):
    with torch.no_grad():
        return x.unsqueeze(0)


x = torch.ones(3)[1:].requires_grad_()
expected = f(x).requires_grad
actual = torch.compile(f)(x).requires_grad
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: True != False
