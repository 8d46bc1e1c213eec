import os
import tempfile

import torch
from torch.distributed.tensor import DTensor, Partial, init_device_mesh


def on_rank(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    x, rtol = torch.diag(torch.tensor([1.0, 0.5])), torch.tensor(0.75)
    parts = [DTensor.from_local(tensor / 2, mesh, [Partial()]) for tensor in (x, rtol)]
    expected = torch.linalg.pinv(x, rtol=rtol).diag().tolist()
    actual = torch.linalg.pinv(parts[0], rtol=parts[1]).full_tensor().diag().tolist()
    assert actual == expected, f"{actual} != {expected}"


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(on_rank, (folder,), nprocs=2, start_method="fork")
# Output: AssertionError: [1.0, 2.0] != [1.0, 0.0]
