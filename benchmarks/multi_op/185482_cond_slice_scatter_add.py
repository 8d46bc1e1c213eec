"""A cond branch that does scatter_add on a strided slice passes a non-tensor to its generated kernel."""

import torch


def f():
    def taken(t):
        where = torch.tensor([[1, 0, 1], [2, 1, 2], [0, 2, 0], [1, 1, 2]])
        return t[:, ::2].scatter_add(1, where, torch.ones(4, 3))

    a = torch.arange(24.0).reshape(4, 6)
    out = torch.cond(torch.tensor(True), taken, lambda t: t[:, 1::2] - 1, (a,))
    return out, out.sum(1), out.argmax(1)


want = f()
torch.testing.assert_close(torch.compile(f, dynamic=False)(), want)
