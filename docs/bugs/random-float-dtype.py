import random

import torch


def f(x):
    return x * random.random()


x = torch.ones(2, dtype=torch.int64)
expected = f(x).dtype
actual = torch.compile(f, backend="eager")(x).dtype
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: torch.float64 != torch.float32
