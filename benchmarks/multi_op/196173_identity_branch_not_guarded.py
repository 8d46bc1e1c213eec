"""A branch on the identity of two attributes is not guarded, so it keeps its first outcome after a rebind."""

import torch


class Switch:
    def __init__(self):
        self.on, self.off = object(), object()
        self.now = self.on


def f(a, switch):
    if switch.now is switch.on:
        switch.now = switch.off
        return a.sin() + 1
    switch.now = switch.on
    return a.cos() - 1


def run(fn):
    switch = Switch()
    return [fn(a, switch) for _ in range(3)]


a = torch.arange(3.0)
want = run(f)
torch.testing.assert_close(run(torch.compile(f, backend="eager")), want)
