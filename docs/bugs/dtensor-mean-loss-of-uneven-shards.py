import os
import tempfile

import torch
import torch.nn.functional as F
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh


def on_rank(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    x = torch.tensor([0.0, 0.0, 3.0])
    sharded = distribute_tensor(x, init_device_mesh("cpu", (2,)), [Shard(0)])
    expected = F.mse_loss(x, x * 0).item()
    actual = F.mse_loss(sharded, sharded * 0).full_tensor().item()
    assert actual == expected, f"{actual} != {expected}"


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(on_rank, (folder,), nprocs=2, start_method="fork")
# Output: AssertionError: 4.5 != 3.0
