import torch


def f(x):
    i = torch.arange(4)
    return x[torch.minimum(i > 0, i < 3).long()]


def args():
    torch.manual_seed(0)
    return [torch.randn(4)]


want = f(*args())
got = torch.compile(f, fullgraph=True)(*args())
torch.testing.assert_close(got, want, equal_nan=True)
