import torch
import torch.nn.functional as F


def f(x):
    return F.channel_shuffle(x, 2)


def after_a_write_to_the_result(function):
    x = torch.zeros(1, 2, 1)
    function(x).fill_(9)
    return x.flatten().tolist()


expected, actual = after_a_write_to_the_result(f), after_a_write_to_the_result(torch.compile(f))
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [9.0, 9.0] != [0.0, 0.0]
