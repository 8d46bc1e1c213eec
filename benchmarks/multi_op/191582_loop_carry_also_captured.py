"""while_loop fails with a false aliasing error when its body also captures the tensor that starts the carry."""

import torch


def f(a, where):
    def body(n, state):
        return n + 1, state.clone().scatter(0, where, a)

    return torch.while_loop(lambda n, state: n < 3, body, (torch.tensor(0), a))[1]


a, where = torch.arange(9.0).reshape(3, 3), torch.tensor([[2], [0], [1]])
want = f(a, where)
torch.testing.assert_close(torch.compile(f)(a, where), want)
