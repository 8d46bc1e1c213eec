import torch
from torch.testing._internal.two_tensor import TwoTensor


def gradient(f):
    x = TwoTensor(torch.ones(1).expand(2), torch.ones(1).expand(2)).requires_grad_()
    tangent = TwoTensor(torch.tensor([[1.0, 3.0]]), torch.tensor([[1.0, 3.0]]))
    return torch.autograd.grad(f(x), x, tangent)[0].a.tolist()


expected = gradient(lambda x: x.unsqueeze(0))
actual = gradient(torch.compile(lambda x: x.unsqueeze(0), backend="aot_eager"))
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [2.0, 2.0] != [1.0, 3.0]
