import torch
import torch.nn.functional as F


def f(x):
    return F.adaptive_max_pool1d(x, 3, return_indices=True)[1]


x = torch.tensor([[1.0, float("nan")]])
expected = f(x).tolist()
actual = torch.compile(f)(x).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [[0, 0, 1]] != [[0, 1, 1]]
