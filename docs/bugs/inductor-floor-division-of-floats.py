import torch


def f(a, b):
    return torch.div(a, b, rounding_mode="floor")


a, b = torch.tensor([1.0]), torch.tensor([0.1])
expected = f(a, b).item()
actual = torch.compile(f)(a, b).item()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: 10.0 != 9.0
