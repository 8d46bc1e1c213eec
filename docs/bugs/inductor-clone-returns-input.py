import torch


def f(x, row):
    return x[0].copy_(row).clone()


def after_a_write_to_the_result(function):
    x = torch.zeros(2, 2)
    function(x, torch.ones(2)).fill_(9)
    return x[0].tolist()


expected, actual = after_a_write_to_the_result(f), after_a_write_to_the_result(torch.compile(f))
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [9.0, 9.0] != [1.0, 1.0]
