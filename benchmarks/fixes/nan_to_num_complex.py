import torch


def f(x):
    return torch.nan_to_num(x)


def args():
    torch.manual_seed(0)
    return [torch.tensor([complex(float("nan"), 1), complex(2, float("inf"))])]


want = f(*args())
got = torch.compile(f, fullgraph=True, backend="aot_eager_decomp_partition")(*args())
torch.testing.assert_close(got, want, equal_nan=True)
