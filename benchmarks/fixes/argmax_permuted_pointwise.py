import torch


def f(x):
    return (x.t() + 1).argmax()


def args():
    torch.manual_seed(0)
    return [torch.randn(5, 7)]


want = f(*args())
got = torch.compile(f, fullgraph=True)(*args())
torch.testing.assert_close(got, want, equal_nan=True)
