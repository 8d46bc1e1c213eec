import torch
import torch.nn.functional as F


def f(x):
    return F.max_pool1d(x, 2, padding=1, return_indices=True)[1]


x = torch.tensor([[float("-inf"), 1.0]])
expected = f(x).tolist()
actual = torch.compile(f)(x).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [[-1, 1]] != [[0, 1]]
