import os
import tempfile

import torch
import torch.nn.functional as F
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh


def on_rank(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    x, mean, var = torch.tensor([[0.0, 0.0], [20.0, 20.0]]), torch.zeros(2), torch.ones(2)
    placements = Shard(0), Replicate(), Shard(0), Replicate(), Replicate()
    plain = x, mean, var, torch.ones(2), torch.zeros(2)
    sharded = [distribute_tensor(t.clone(), mesh, [p]) for t, p in zip(plain, placements, strict=True)]
    F.batch_norm(*plain, training=True)
    F.batch_norm(*sharded, training=True)
    expected, actual = mean.tolist(), sharded[1].full_tensor().tolist()
    assert actual == expected, f"{actual} != {expected}"


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(on_rank, (folder,), nprocs=2, start_method="fork")
# Output: AssertionError: [0.0, 0.0] != [1.0, 1.0]
