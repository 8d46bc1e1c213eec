import torch


def f(v, g):
    return torch._weight_norm(v, g, 0)


def args():
    torch.manual_seed(0)
    return [torch.randn(4), torch.randn(4)]


want = f(*args())
got = torch.compile(f, fullgraph=True, backend="aot_eager_decomp_partition")(*args())
torch.testing.assert_close(got, want, equal_nan=True)
