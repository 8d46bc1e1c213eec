import torch

x, divisor = torch.ones(64), torch.full([64], torch.inf)
expected = torch.remainder(x, divisor)[0].item()
actual = torch.compile(torch.remainder)(x, divisor)[0].item()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: nan != 1.0
