import torch


def f(x, t):
    return torch.nn.functional.multilabel_margin_loss(x, t)


def args():
    torch.manual_seed(0)
    return [torch.randn(2, 4), torch.tensor([[3, 0, -1, 1], [1, -1, 0, 0]])]


want = f(*args())
got = torch.compile(f, fullgraph=True, backend="aot_eager_decomp_partition")(*args())
torch.testing.assert_close(got, want, equal_nan=True)
