import torch


def f(x):
    hidden = x * 2
    return (hidden * hidden).sum(), hidden


def gradient(loss, hidden):
    return torch.autograd.grad(loss, hidden, materialize_grads=True)[0].item()


x = torch.ones(1, requires_grad=True)
expected, actual = gradient(*f(x)), gradient(*torch.compile(f)(x))
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: 0.0 != 4.0
