import torch


def f(x):
    return x.argmin(1)


x = torch.full([2, 16], 5, dtype=torch.int8)
x[:, 3] = 1
expected, actual = f(x).tolist(), torch.compile(f)(x).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [0, 0] != [3, 3]
