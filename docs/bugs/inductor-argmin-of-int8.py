import torch

x = torch.full((16,), 3, dtype=torch.uint8)
expected = torch.min(x).item() == 3
actual = torch.compile(torch.min)(x).item() == 3  # It is 0 or 1, by what the CPU's unused lanes hold.
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: False != True
