import torch


def f(x):
    return x.nonzero()[:, 0].squeeze()


torch._dynamo.config.capture_dynamic_output_shape_ops = True
x = torch.ones(1)
expected = f(x).shape
actual = torch.compile(f, fullgraph=True)(x).shape
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: torch.Size([1]) != torch.Size([])
