"""A clone passed to a custom op that writes to the original is removed, so the op reads what it is writing."""

import torch


@torch.library.custom_op("blind::mirror", mutates_args=("into",))
def mirror(values: torch.Tensor, into: torch.Tensor) -> None:
    for i in range(len(values)):
        into[-1 - i] = values[i]


def f(a):
    mirror(a.clone(), a)
    return a + 1


a = torch.arange(6.0)
want = f(a.clone())
torch.testing.assert_close(torch.compile(f)(a.clone()), want)
