import torch


def f(x):
    return x.new_full([], x.size(0) // 2 // -3)


x = torch.zeros(7)
expected = f(x).tolist()
actual = torch.compile(f, dynamic=True)(x).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: -2.0 != -1.0
