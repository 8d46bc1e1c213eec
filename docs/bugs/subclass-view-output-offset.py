import torch
from torch.testing._internal.two_tensor import TwoTensor


def f(x):
    return x[1:]


x = TwoTensor(torch.arange(9.0), torch.arange(9.0))[2:5]
expected, actual = f(x).a.tolist(), torch.compile(f)(x).a.tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [5.0, 6.0] != [3.0, 4.0]
