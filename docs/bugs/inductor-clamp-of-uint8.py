import torch

x = torch.tensor([3], dtype=torch.uint8)
expected = torch.clamp_min(x, -1).item()
actual = torch.compile(torch.clamp_min)(x, -1).item()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: 255 != 3
