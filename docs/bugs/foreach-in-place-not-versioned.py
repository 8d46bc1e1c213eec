import torch


def f(x):
    y = x.exp()
    torch._foreach_mul_([y], 2)
    return y.sum()


x = torch.zeros(1, requires_grad=True)
expected = [2.0]  # Eager refuses this backward pass, and so does a compiled `y.mul_(2)`.
actual = torch.autograd.grad(torch.compile(f)(x), x)[0].tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [4.0] != [2.0]
