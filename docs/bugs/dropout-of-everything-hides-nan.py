import torch
import torch.nn.functional as F

x = torch.tensor([1.0, float("inf")])
expected = F.dropout(x, p=1.0).isnan().tolist()
actual = torch.compile(lambda x: F.dropout(x, p=1.0))(x).isnan().tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [False, False] != [False, True]
