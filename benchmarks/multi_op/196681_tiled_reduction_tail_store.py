"""A tiled CPU reduction stores a full vector in its tail block, which gives wrong values or corrupts the heap."""

import torch
import torch.nn.functional as F


def f(a):
    act = (a * 0.5) * (1 + torch.erf(a * 0.5**0.5))
    right = F.pad(act.permute(3, 2, 1, 0), (0, 0, 0, 58), value=0.25)
    left = F.pad(act, (0, 0, 0, 0, 0, 58), value=0.25)
    return left @ right


torch.manual_seed(1)
a = torch.randn(1, 8, 66, 66).to(memory_format=torch.channels_last)
want = f(a)
torch.testing.assert_close(torch.compile(f)(a), want, atol=1e-3, rtol=1e-3)
