import torch
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore


def f(x):
    return x.clone()


torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
mesh = init_device_mesh("cpu", (2,))
# Rank 0 holds two elements of each.
three, four = (distribute_tensor(torch.ones(n), mesh, [Shard(0)], src_data_rank=None) for n in (3, 4))
compiled = torch.compile(f, backend="aot_eager", dynamic=False)
compiled(three)
expected, actual = f(four).shape, compiled(four).shape
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: torch.Size([3]) != torch.Size([4])
