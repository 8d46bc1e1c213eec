import torch


def f(x, sign):
    return x.copysign(sign)


x = torch.tensor([1.0, 2.0])
expected = f(x, -0.0).tolist()
actual = torch.compile(f, backend="aot_eager", dynamic=True)(x, -0.0).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [1.0, 2.0] != [-1.0, -2.0]
