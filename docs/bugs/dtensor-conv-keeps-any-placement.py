import os
import tempfile

import torch
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh


def on_rank(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    x = torch.tensor([[[1.0], [2.0]]])
    sharded = distribute_tensor(x, mesh, [Shard(1)])
    expected = torch.conv1d(x, x).flatten().tolist()
    actual = torch.conv1d(sharded, sharded).full_tensor().flatten().tolist()
    assert actual == expected, f"{actual} != {expected}"


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(on_rank, (folder,), nprocs=2, start_method="fork")
# Output: AssertionError: [1.0] != [5.0]
