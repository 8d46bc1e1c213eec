"""A nested compile region is reused although the global it reads was rebound between its calls."""

import dataclasses

import torch


@dataclasses.dataclass
class Slot:
    value: torch.Tensor


current = Slot(torch.zeros(3))


@torch.compiler.nested_compile_region
def step():
    return current.value * 2 + 1


def f(a):
    global current
    for _ in range(3):
        current = Slot(a)
        a = step()
    return a


a = torch.arange(3.0)
want = f(a)
torch.testing.assert_close(torch.compile(f, backend="eager", fullgraph=True)(a), want)
