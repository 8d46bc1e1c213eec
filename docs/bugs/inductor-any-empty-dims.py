import torch


def f(x):
    return x.any(dim=[])


x = torch.tensor([1.0, 0.0])
expected = f(x).tolist()
actual = torch.compile(f)(x).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: True != [True, False]
