import torch
import torch.distributed as dist
from torch.distributed._local_tensor import LocalTensorMode
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor
from torch.testing._internal.distributed.fake_pg import FakeStore

dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
x, i = torch.nn.functional.max_pool2d(torch.arange(96.0).reshape(3, 8, 4), 2, return_indices=True)
want = torch.ops.aten.max_unpool2d(x, i, [8, 4])
with LocalTensorMode(2):
    mesh = init_device_mesh("cpu", (2,))
    dx, di = (distribute_tensor(t, mesh, [Shard(1)]) for t in (x, i))
    got = torch.ops.aten.max_unpool2d(dx, di, [8, 4]).full_tensor().reconcile()
torch.testing.assert_close(got, want)
