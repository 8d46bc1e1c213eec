import torch


def f(x):
    return x * 0 + 1


def args():
    torch.manual_seed(0)
    return [torch.tensor([1.0, float("nan"), float("inf")])]


want = f(*args())
got = torch.compile(f, fullgraph=True)(*args())
torch.testing.assert_close(got, want, equal_nan=True)
