import os
import tempfile

import torch
from torch.distributed.tensor import DTensor, Partial, init_device_mesh


def on_rank(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    x = DTensor.from_local(torch.tensor([0.5]), init_device_mesh("cpu", (2,)), [Partial()])
    expected = x.full_tensor().view(torch.int32).item()
    actual = x.view(torch.int32).full_tensor().item()
    assert actual == expected, f"{actual} != {expected}"


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(on_rank, (folder,), nprocs=2, start_method="fork")
# Output: AssertionError: 2113929216 != 1065353216
