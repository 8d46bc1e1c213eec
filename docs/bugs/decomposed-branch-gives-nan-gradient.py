import torch


def gradient(module):
    x = torch.tensor([100.0], requires_grad=True)
    module(x).backward()
    return x.grad.item()


exported = torch.export.export(torch.nn.Mish(), (torch.ones(1),)).run_decompositions()
expected, actual = gradient(torch.nn.Mish()), gradient(exported.module())
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: nan != 1.0
