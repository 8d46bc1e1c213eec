import torch
from torch.distributed.tensor import distribute_tensor, init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore

torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
mesh = init_device_mesh("cpu", (2,))
vector, matrix = torch.ones(2), torch.ones(2, 3)
expected = vector.matmul(matrix).shape
actual = distribute_tensor(vector, mesh).matmul(distribute_tensor(matrix, mesh)).shape
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: torch.Size([1, 3]) != torch.Size([3])
