import torch

x = torch.full((16,), 1e200, dtype=torch.float64)
expected = x.acosh()[0].item()
actual = torch.compile(torch.acosh)(x)[0].item()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: inf != 461.2101657793691
