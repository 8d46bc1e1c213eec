import torch

x = torch.full((16,), 3, dtype=torch.uint8)
expected = torch.min(x).item()
actual = torch.compile(torch.min)(x).item()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: 0 != 3
