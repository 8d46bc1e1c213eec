import torch
import torch.distributed as dist
from torch.distributed._local_tensor import LocalTensorMode
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor
from torch.testing._internal.distributed.fake_pg import FakeStore

dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
x = torch.full((8,), 200.0, dtype=torch.half)
want = torch.linalg.vector_norm(x)
with LocalTensorMode(2):
    mesh = init_device_mesh("cpu", (2,))
    got = torch.linalg.vector_norm(distribute_tensor(x, mesh, [Shard(0)])).full_tensor().reconcile()
torch.testing.assert_close(got, want)
