import torch


def f(a, b):
    return torch.cat([a, b], 1).split([2, 2], 1)


def after_a_write(function):
    a = torch.zeros(1, 2)
    function(a, torch.zeros(1, 2))[0].add_(1)
    return a.tolist()


expected = after_a_write(f)
actual = after_a_write(torch.compile(f))
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [[1.0, 1.0]] != [[0.0, 0.0]]
