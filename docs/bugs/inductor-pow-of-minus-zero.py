import torch


def f(x):
    return x.pow(-0.5)


x = torch.tensor([-0.0])
expected, actual = f(x).tolist(), torch.compile(f)(x).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [inf] != [-inf]
