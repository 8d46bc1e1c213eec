import torch


def f(x):
    return x // 0.1


x = torch.tensor([1.0, 2.0, 3.0])
expected, actual = f(x).tolist(), torch.compile(f)(x).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [10.0, 20.0, 30.0] != [9.0, 19.0, 29.0]
