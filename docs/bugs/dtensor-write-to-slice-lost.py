import os
import tempfile

import torch
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh


def on_rank(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    plain = torch.ones(4)
    x = distribute_tensor(plain.clone(), init_device_mesh("cpu", (2,)), [Shard(0)])
    plain[1:].zero_()
    x[1:].zero_()
    expected, actual = plain.tolist(), x.full_tensor().tolist()
    assert actual == expected, f"{actual} != {expected}"


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(on_rank, (folder,), nprocs=2, start_method="fork")
# Output: AssertionError: [1.0, 1.0, 1.0, 1.0] != [1.0, 0.0, 0.0, 0.0]
