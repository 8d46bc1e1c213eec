import torch


def f(x, y):
    x.add_(10)
    return y * 2


def overlapping():
    base = torch.zeros(4)
    return base[:3], base[1:]


compiled = torch.compile(f, backend="aot_eager")
compiled(torch.zeros(3), torch.zeros(3))
expected = f(*overlapping()).tolist()
actual = compiled(*overlapping()).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [0.0, 0.0, 0.0] != [20.0, 20.0, 0.0]
