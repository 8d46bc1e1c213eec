import torch


def f(x, bias, count):
    start = torch.tensor(0), x.clone()
    return torch.while_loop(lambda n, x: n < count, lambda n, x: (n + 1, x + bias), start)[1]


x, bias = torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)
torch.compile(f, backend="eager")(x, bias, torch.tensor(0)).sum().backward()
expected, actual = [0.0, 0.0], bias.grad.tolist()  # The bias was never added.
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [1.0, 1.0] != [0.0, 0.0]
