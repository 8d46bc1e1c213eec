"""After an indexed write, adding the flipped input in place reads rows that were already overwritten."""

import torch


def f(a):
    rows = torch.arange(a.shape[0])
    a.index_put_((rows,), a * 3.0)
    a.add_(a.flip(0))
    return a


a = torch.arange(48.0).reshape(6, 8)
want = f(a.clone())
torch.testing.assert_close(torch.compile(f)(a.clone()), want)
