import torch


class M(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", None)

    def forward(self, x):
        if self.scale is None:
            self.scale = torch.full([2], 2.0)
        return x * self.scale


x, used, exported = torch.ones(2), M(), M()
used(x)
torch.export.export(exported, (x,))
expected, actual = type(used(x)).__name__, type(exported(x)).__name__
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: FakeTensor != Tensor
