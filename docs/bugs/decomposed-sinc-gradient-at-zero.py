import torch


class M(torch.nn.Module):
    def forward(self, x):
        return torch.sinc(x)


x = torch.zeros(1, requires_grad=True)
decomposed = torch.export.export(M(), (x,)).run_decompositions().module()
expected, actual = (torch.autograd.grad(f(x), x)[0].item() for f in (M(), decomposed))
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: nan != 0.0
