import torch


def f():
    return torch.full((4,), 2.5).cumsum(0, dtype=torch.int64)


def args():
    torch.manual_seed(0)
    return []


want = f(*args())
got = torch.compile(f, fullgraph=True)(*args())
torch.testing.assert_close(got, want, equal_nan=True)
