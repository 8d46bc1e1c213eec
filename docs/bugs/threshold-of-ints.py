import torch
import torch.nn.functional as F

x = torch.tensor([-8])
expected = F.threshold(x, -8.5, 7).item()
actual = torch.compile(F.threshold)(x, -8.5, 7).item()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: -8 != 7
