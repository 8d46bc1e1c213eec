import torch


def f(x):
    return x.any() * 255 + 2


x = torch.tensor([0, 1], dtype=torch.uint8)
expected, actual = f(x).item(), torch.compile(f)(x).item()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: 257 != 1
