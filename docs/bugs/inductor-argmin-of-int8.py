import torch

x = torch.full((16,), 3, dtype=torch.uint8)
expected = torch.min(x).item() == 3
actual = torch.compile(torch.min)(x).item() == 3  # It is 0 or 1, depending on the CPU.
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: False != True
