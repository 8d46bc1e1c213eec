import torch


def f(a, b):
    return torch._foreach_lerp([a], [b], [2.0])[0]


a, b = torch.tensor([torch.inf]), torch.ones(1)
expected = f(a, b).item()
actual = torch.compile(f)(a, b).item()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: nan != -inf
