import torch


def f(x):
    return torch.linalg.pinv(x)


def times_input(inverse):
    return (inverse @ x).real.round().int().tolist()  # It should be the identity.


x = torch.tensor([[1 + 2j, -2 + 1j], [3 - 3j, 0j]])
expected, actual = times_input(f(x)), times_input(torch.compile(f)(x))
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [[1, 0], [0, -1]] != [[1, 0], [0, 1]]
