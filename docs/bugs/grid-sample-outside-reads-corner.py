import torch
import torch.nn.functional as F

image, outside = torch.tensor([[[[torch.inf, 1.0], [2.0, 3.0]]]]), torch.full([1, 1, 1, 2], 9.0)
expected = F.grid_sample(image, outside, align_corners=False).item()
actual = torch.compile(F.grid_sample)(image, outside, align_corners=False).item()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: nan != 0.0
