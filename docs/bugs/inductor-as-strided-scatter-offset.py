import torch


def f(x):
    return x.as_strided_scatter(torch.ones(1), [1], [1], 2)


x = torch.zeros(4)[1:]
expected = f(x).tolist()
actual = torch.compile(f)(x).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [0.0, 0.0, 1.0] != [0.0, 1.0, 0.0]
