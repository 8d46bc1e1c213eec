import torch

x, weight = torch.ones(2, 2), torch.ones(2, 2, requires_grad=True)
expected = torch.autograd.grad(torch.mm(x, weight).sum(), weight)[0][0, 0].item()
result = torch.compile(torch.mm)(x, weight)
x.add_(1)  # After this, eager refuses the backward pass.
actual = torch.autograd.grad(result.sum(), weight)[0][0, 0].item()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: 4.0 != 2.0
