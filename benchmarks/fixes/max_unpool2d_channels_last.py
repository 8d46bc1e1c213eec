import torch


def f(x, i):
    return torch.nn.functional.max_unpool2d(x, i, 2)


def args():
    torch.manual_seed(0)
    return [
        *torch.nn.functional.max_pool2d(
            torch.randn(2, 3, 4, 4).contiguous(memory_format=torch.channels_last), 2, return_indices=True
        )
    ]


want = f(*args())
got = torch.compile(f, fullgraph=True, backend="aot_eager_decomp_partition")(*args())
torch.testing.assert_close(got, want, equal_nan=True, check_stride=True)
