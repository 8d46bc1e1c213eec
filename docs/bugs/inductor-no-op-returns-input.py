import torch


def f(x):
    return x + 0


def input_after(function):
    x = torch.zeros(2)
    function(x).add_(1)
    return x.tolist()


expected = input_after(f)
actual = input_after(torch.compile(f))
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [1.0, 1.0] != [0.0, 0.0]
