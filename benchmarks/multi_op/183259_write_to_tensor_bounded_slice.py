"""Inductor crashes on an in-place write to a slice over two dimensions whose bounds come from a tensor."""

import torch


def f(a, bounds):
    out = a.clone()
    out[:, : bounds[0], : bounds[1]] = 0
    return out


a, bounds = torch.arange(72.0).reshape(2, 6, 6), torch.tensor([3, 4])
want = f(a, bounds)
torch.testing.assert_close(torch.compile(f, fullgraph=True)(a, bounds), want)
