import torch
from torch._subclasses.fake_tensor import FakeTensorMode


def f(x, w):
    return torch.nn.functional.conv_transpose2d(x, w, stride=2, output_padding=2)


def rejects(args):
    try:
        f(*args)
    except RuntimeError:
        return True
    return False


args = [torch.randn(1, 2, 4, 4), torch.randn(2, 3, 3, 3)]
eager = rejects(args)
with FakeTensorMode() as mode:
    fake = rejects([mode.from_tensor(a) for a in args])
assert eager == fake, f"eager rejects: {eager}, fake rejects: {fake}"
