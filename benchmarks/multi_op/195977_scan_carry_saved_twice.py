"""Inductor raises a false aliasing error for a scan whose carry is a tanh output and which needs gradients."""

import torch
from torch._higher_order_ops.scan import scan

torch.manual_seed(0)
weight = torch.nn.Parameter(torch.randn(4, 4) / 4)


def f(start, steps):
    def cell(state, step):
        state = (state @ weight + step).tanh()
        return state, state.clone()

    return scan(cell, start, steps)[1]


start, steps = torch.zeros(2, 4), torch.randn(5, 2, 4)
want = f(start, steps)
torch.testing.assert_close(torch.compile(f, fullgraph=True)(start, steps), want)
