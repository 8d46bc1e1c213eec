import torch
from torch._subclasses.fake_tensor import FakeTensorMode


def f(x):
    return torch.nansum(x, dim=[])


args = [torch.randn(3, 4)]
want = f(*args)
with FakeTensorMode() as mode:
    got = f(*[mode.from_tensor(a) for a in args])
assert (got.shape, got.dtype) == (want.shape, want.dtype), (got, want.shape, want.dtype)
