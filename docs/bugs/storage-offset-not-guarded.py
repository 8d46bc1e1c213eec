import torch


def f(x):
    return x.as_strided([2], [1], storage_offset=1).sum()


compiled = torch.compile(f, backend="aot_eager")
compiled(torch.ones(4)[1:].requires_grad_())
x = torch.ones(3, requires_grad=True)
expected = torch.autograd.grad(f(x), x)[0].tolist()
actual = torch.autograd.grad(compiled(x), x)[0].tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [1.0, 1.0, 0.0] != [0.0, 1.0, 1.0]
