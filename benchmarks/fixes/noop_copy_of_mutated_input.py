import torch


def f(src, dst):
    dst[0:, :] = src[0:, :]
    src.add_(1)
    return dst


def args():
    torch.manual_seed(0)
    return [torch.randn(2, 4), torch.randn(2, 4)]


want = f(*args())
got = torch.compile(f, fullgraph=True)(*args())
torch.testing.assert_close(got, want, equal_nan=True)
