"""The rewrite of indexing by a random permutation crashes for want of a pattern input."""

import torch


def f(a):
    return a[torch.randperm(a.shape[0], device=a.device)]


a = torch.arange(24.0).reshape(6, 4)
want = f(a).sort(0).values
torch.testing.assert_close(torch.compile(f)(a).sort(0).values, want)
