import torch
from torch.distributed.tensor import DTensor, init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore


def f(x):
    return x.add_(1).to_local()


def after_write(function):
    x = DTensor.from_local(torch.zeros(2), mesh)
    function(x).mul_(5)
    return x.to_local().tolist()


torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
mesh = init_device_mesh("cpu", (1,))
expected, actual = after_write(f), after_write(torch.compile(f))
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [1.0, 1.0] != [5.0, 5.0]
