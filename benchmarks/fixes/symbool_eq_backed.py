import torch


def f(x, y):
    if (x.size(0) > 4) == (y.size(0) > 4):
        return x + 1
    return x - 1


def args():
    torch.manual_seed(0)
    return [torch.randn(3), torch.randn(6)]


want = f(*args())
got = torch.compile(f, fullgraph=True, backend="aot_eager", dynamic=True)(*args())
torch.testing.assert_close(got, want, equal_nan=True)
