import torch


class Counting(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(()))

    def forward(self, x):
        self.total.add_(2)
        return x * self.total


def gradient(module):
    x = torch.ones(2, requires_grad=True)
    module(x).sum().backward()
    return x.grad.tolist()


expected = gradient(Counting())
actual = gradient(torch.compile(Counting(), backend="aot_eager"))
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [5.0, 5.0] != [3.0, 3.0]
