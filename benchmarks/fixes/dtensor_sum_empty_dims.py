import torch
import torch.distributed as dist
from torch.distributed._local_tensor import LocalTensorMode
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor
from torch.testing._internal.distributed.fake_pg import FakeStore

dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
x = torch.arange(24.0).reshape(4, 6)
want = x.sum(dim=[])
with LocalTensorMode(2):
    mesh = init_device_mesh("cpu", (2,))
    got = distribute_tensor(x, mesh, [Shard(0)]).sum(dim=[]).full_tensor().reconcile()
torch.testing.assert_close(got, want)
