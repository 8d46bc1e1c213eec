import os
import tempfile

import torch
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh


def on_rank(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    x = torch.zeros(1, 4)
    expected = torch.masked.logsumexp(x, [0], keepdim=True).tolist()
    actual = torch.masked.logsumexp(distribute_tensor(x, mesh, [Shard(1)]), [0], keepdim=True).full_tensor().tolist()
    assert actual == expected, f"{actual} != {expected}"


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(on_rank, (folder,), nprocs=2, start_method="fork")
# Output: AssertionError: [[0.0, 0.0]] != [[0.0, 0.0, 0.0, 0.0]]
