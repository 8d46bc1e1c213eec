import torch


class M(torch.nn.Module):
    def forward(self, x):
        return torch.func.grad(torch.sum)(x)


x = torch.ones(2)
expected = type(M()(x)).__name__
actual = type(torch.export.export(M(), (x,)).module()(x)).__name__
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: FakeTensor != Tensor
