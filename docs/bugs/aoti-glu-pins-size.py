import torch
from torch._inductor import aoti_compile_and_package, aoti_load_package

model = torch.nn.GLU()
exported = torch.export.export(model, (torch.ones(4),), dynamic_shapes=[{0: torch.export.Dim.AUTO}])
compiled = aoti_load_package(aoti_compile_and_package(exported))
x = torch.ones(8)
assert exported.module()(x).shape == model(x).shape
expected, actual = len(model(x)), len(compiled(x))
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: 2 != 4
