import torch
import torch.nn.functional as F


def gradient(loss):
    x = torch.zeros(2, requires_grad=True)
    loss(x, torch.tensor(0), torch.tensor([1.0, torch.inf])).backward()
    return x.grad[1].item()


expected = gradient(F.nll_loss)
actual = gradient(torch.compile(F.nll_loss))
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: nan != 0.0
