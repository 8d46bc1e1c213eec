import torch
from torch._subclasses.fake_tensor import FakeTensorMode


def f(x):
    return torch.logcumsumexp(x, 0)


def rejects(args):
    try:
        f(*args)
    except RuntimeError:
        return True
    return False


args = [torch.arange(4)]
eager = rejects(args)
with FakeTensorMode() as mode:
    fake = rejects([mode.from_tensor(a) for a in args])
assert eager == fake, f"eager rejects: {eager}, fake rejects: {fake}"
