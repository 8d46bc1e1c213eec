import torch


def f(x):
    return torch.nn.functional.adaptive_avg_pool2d(x, (0, 0))


def args():
    torch.manual_seed(0)
    return [torch.ones(1, 2, 4, 4, dtype=torch.long)]


want = f(*args())
got = torch.compile(f, fullgraph=True)(*args())
torch.testing.assert_close(got, want, equal_nan=True)
