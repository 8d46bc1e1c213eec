import torch


def f(x):
    return torch.ops.prims.var.default(x, [1], 0.0)


def args():
    torch.manual_seed(0)
    return [torch.randn(3, 4)]


want = f(*args())
got = torch.compile(f, fullgraph=True)(*args())
torch.testing.assert_close(got, want, equal_nan=True)
