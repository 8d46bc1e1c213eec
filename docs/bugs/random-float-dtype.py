import random

import torch


def jitter(x):
    return x * random.uniform(0.9, 1.1)


x = torch.ones(2, dtype=torch.uint8)
expected, actual = jitter(x).dtype, torch.compile(jitter)(x).dtype
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: torch.float64 != torch.float32
