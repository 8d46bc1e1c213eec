import torch


def f(x):
    copy = x.clone()
    return copy[:, :2], copy[:, 1:]


def after_write(first, second):
    first.zero_()
    return second.tolist()


x = torch.ones(3, 2).t()
expected, actual = after_write(*f(x)), after_write(*torch.compile(f)(x))
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [[1.0, 1.0], [1.0, 1.0]] != [[0.0, 1.0], [0.0, 1.0]]
