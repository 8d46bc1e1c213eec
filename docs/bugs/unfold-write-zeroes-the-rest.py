import torch


def f(x):
    x.unfold(0, 1, 2).add_(1)
    return x


expected = f(torch.ones(5)).tolist()
actual = torch.compile(f)(torch.ones(5)).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [2.0, 0.0, 2.0, 0.0, 2.0] != [2.0, 1.0, 2.0, 1.0, 2.0]
