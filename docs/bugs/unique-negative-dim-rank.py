import torch


def f(x):
    return torch.unique_consecutive(x, dim=-1).dim()


x = torch.tensor([1.0, 1.0, 2.0])
expected = f(x)
actual = torch.compile(f, backend="eager", fullgraph=True)(x)
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: 2 != 1
