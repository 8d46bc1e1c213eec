import torch


def f(x):
    return torch.std_mean(x)[1], torch.std_mean(x)[1]


def shared(first, second):
    return first.data_ptr() == second.data_ptr()


x = torch.tensor([1.0, 2.0], requires_grad=True)
expected, actual = shared(*f(x)), shared(*torch.compile(f, backend="aot_eager")(x))
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: True != False
