import torch

a, b = torch.full((16,), 1e9), torch.full((16,), 7.0)
expected = torch.remainder(a, b)[0].item()
actual = torch.compile(torch.remainder)(a, b)[0].item()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: 64.0 != 6.0
