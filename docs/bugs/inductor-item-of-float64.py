import torch

torch._dynamo.config.capture_scalar_outputs = True


def f(x):
    return x.item()


x = torch.tensor([0.1], dtype=torch.float64)
expected = f(x)
actual = torch.compile(f)(x)
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: 0.10000000149011612 != 0.1
