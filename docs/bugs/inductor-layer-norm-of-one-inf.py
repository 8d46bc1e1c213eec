import torch


def f(x):
    return torch.native_layer_norm(x, [1], None, None, 1e-5)[2]


x = torch.tensor([torch.inf])
expected = f(x).isnan().item()
actual = torch.compile(f)(x).isnan().item()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: False != True
