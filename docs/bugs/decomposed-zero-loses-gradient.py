import torch


class M(torch.nn.Module):
    def forward(self, x):
        return x.clone().zero_()


x = torch.ones(2, requires_grad=True)
expected = M()(x).requires_grad
actual = torch.export.export(M(), (x,)).run_decompositions().module()(x).requires_grad
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: False != True
