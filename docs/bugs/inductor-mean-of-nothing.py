import torch

x = torch.ones(0)
expected = torch.var_mean(x)[1].isnan().item()
actual = torch.compile(torch.var_mean)(x)[1].isnan().item()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: False != True
