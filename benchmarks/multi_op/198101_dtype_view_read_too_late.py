"""A value computed from a dtype view of the input sees a write to that input which comes later."""

import torch


def f(a):
    halves = a.view(torch.int32) * 3
    halves.sub_(-7)
    a[:, 1:4] = 5
    return halves.view(torch.int64)


a = torch.arange(30, dtype=torch.int64).reshape(5, 6) - 9
want = f(a.clone())
torch.testing.assert_close(torch.compile(f)(a.clone()), want)
