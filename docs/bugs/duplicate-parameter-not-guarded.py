import torch


def f(x, y):
    x.add_(10)
    return y * 2


def parameter():
    return torch.nn.Parameter(torch.zeros(1), requires_grad=False)


compiled = torch.compile(f, backend="aot_eager")
compiled(parameter(), parameter())
expected = f(p := parameter(), p).tolist()
actual = compiled(p := parameter(), p).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [0.0] != [20.0]
