import torch
from torch._subclasses.fake_tensor import FakeTensorMode


def f(x, m, s):
    return x.masked_scatter_(m, s)


def rejects(args):
    try:
        f(*args)
    except RuntimeError:
        return True
    return False


args = [torch.randn(3), torch.ones(3, dtype=torch.uint8), torch.randn(3)]
eager = rejects(args)
with FakeTensorMode() as mode:
    fake = rejects([mode.from_tensor(a) for a in args])
assert eager == fake, f"eager rejects: {eager}, fake rejects: {fake}"
