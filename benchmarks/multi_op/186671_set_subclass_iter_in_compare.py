"""Comparing sets goes through the overridden __iter__ of a set subclass, so the wrong branch runs."""

import torch


class Odd(set):
    def __iter__(self):
        return iter([-1])


def f(a, left, right):
    return a.sin() + 1 if left == right else a.cos() - 1


args = torch.arange(3.0), {4, 5}, Odd({4, 5})
want = f(*args)
torch.testing.assert_close(torch.compile(f, backend="eager", fullgraph=True)(*args), want)
