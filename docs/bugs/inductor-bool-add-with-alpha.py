import torch


def f(a, b):
    return torch.add(a, b, alpha=2)


a, b = torch.tensor([True, False]), torch.tensor([True, True])
expected = f(a, b).tolist()
actual = torch.compile(f)(a, b).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [True, False] != [True, True]
