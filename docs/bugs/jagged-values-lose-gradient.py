import torch


def f(x, offsets):
    return torch.nested.nested_tensor_from_jagged(x, offsets).values()


x, offsets = torch.ones(2, requires_grad=True), torch.tensor([0, 1, 2])
expected = f(x, offsets).requires_grad
actual = torch.compile(f, backend="aot_eager")(x, offsets).requires_grad
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: False != True
