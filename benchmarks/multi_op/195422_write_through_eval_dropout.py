"""Dropout outside training returns its input, but a write through that result no longer reaches the input."""

import torch
import torch.nn.functional as F


def f(a):
    same = F.dropout(a, 0.25, training=False)
    same += same
    return same


a1, a2 = torch.arange(1.0, 7.0), torch.arange(1.0, 7.0)
want = f(a1)
torch.testing.assert_close((torch.compile(f)(a2), a2), (want, a1))
