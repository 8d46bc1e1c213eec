import torch

x = torch.tensor([1e20, -1e20])
expected = x.std().item()
actual = torch.compile(torch.std)(x).item()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: nan != 1.414213581995256e+20
