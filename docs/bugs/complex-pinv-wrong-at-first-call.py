import torch


def gradient(f):
    x = torch.tensor([[1 + 1j, 2], [0, 1j]], requires_grad=True)
    f(x).real.sum().backward()
    return torch.view_as_real(x.grad).round(decimals=1).flatten().tolist()[:4]


expected, actual = gradient(torch.linalg.pinv), gradient(torch.compile(lambda x: torch.linalg.pinv(x)))
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [4.0, -1.5, -2.0, 0.0] != [-1.0, -0.5, 0.5, -0.5]
