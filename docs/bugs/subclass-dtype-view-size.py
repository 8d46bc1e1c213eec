import torch
from torch.testing._internal.two_tensor import TwoTensor


def f(x):
    return x.view(torch.int64)


x = TwoTensor(torch.ones(4), torch.ones(4))
expected = f(x).shape
actual = torch.compile(f, backend="aot_eager")(x).shape
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: torch.Size([1]) != torch.Size([2])
