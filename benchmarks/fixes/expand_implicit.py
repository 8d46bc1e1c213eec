import torch


def f(x):
    return torch.ops.aten.expand.default(x, [3, 4], implicit=True) + 1


def args():
    torch.manual_seed(0)
    return [torch.randn(1, 4)]


want = f(*args())
got = torch.compile(f, fullgraph=True)(*args())
torch.testing.assert_close(got, want, equal_nan=True)
