"""The rewrite of a cumsum over a constant tensor forgets the dtype that the cumsum asked for."""

import torch


def f():
    return torch.ones(3, 5, dtype=torch.bool).cumsum(1, dtype=torch.bfloat16)


want = f()
torch.testing.assert_close(torch.compile(f)(), want)
