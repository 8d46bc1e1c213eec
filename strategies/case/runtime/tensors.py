"""Tensors and subclasses, and the names of torch that programs use."""

import functools
import math
from collections.abc import Sequence
from math import inf, nan  # noqa: F401
from typing import Any

import torch
import torch.nn.functional as F  # noqa: F401
from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex  # noqa: F401
from torch._guards import detect_fake_mode  # noqa: F401
from torch._subclasses.fake_tensor import FakeTensorMode  # noqa: F401
from torch.distributed.tensor import DeviceMesh, DTensor, Partial, Replicate, Shard, distribute_tensor  # noqa: F401
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing  # noqa: F401
from torch.testing._internal.two_tensor import TwoTensor  # noqa: F401
from torch.utils._python_dispatch import return_and_correct_aliasing  # noqa: F401
from torch.utils._pytree import tree_leaves, tree_map_only  # noqa: F401


def filled(
    count: int, dtype: torch.dtype = torch.float32, values: Sequence[float] = (1, -2, 3, 0, 5, -6, 7, 4, -1, 2, 6)
) -> torch.Tensor:
    exact = torch.float64 if dtype == torch.float64 and not torch.is_tensor(values) else None
    return torch.as_tensor(values, dtype=exact)[torch.arange(count) % len(values)].to(dtype)


def with_imaginary(flat: torch.Tensor, values: Sequence[float]) -> torch.Tensor:
    return torch.complex(flat.real, filled(len(flat), flat.real.dtype, values))


@functools.cache
def fake_mesh(shape: tuple[int, ...], position: int) -> DeviceMesh:
    """A mesh on the fake process group, in which this process sits at `position`."""
    from torch.testing._internal.distributed.fake_pg import FakeStore

    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group("fake", store=FakeStore(), rank=3, world_size=8)
    return DeviceMesh("cpu", torch.arange(math.prod(shape)).view(shape) + 3 - position)


def distributed(whole: torch.Tensor, mesh: DeviceMesh, placements: list[Any]) -> DTensor:
    stored = [Replicate() if p.is_partial() else p for p in placements]
    local = distribute_tensor(whole, mesh, stored, src_data_rank=None).to_local()
    stride = torch.empty(whole.shape).stride()
    return DTensor.from_local(local.contiguous(), mesh, placements, shape=whole.shape, stride=stride)


def placed(tensor: torch.Tensor, placements: list[Any]) -> torch.Tensor:
    """A copy, redistributed if it is a DTensor. So plain tensors can run the same program."""
    is_distributed = isinstance(tensor, DTensor)
    return (tensor.redistribute(placements=placements) if is_distributed else tensor).clone()  # type: ignore[attr-defined]


def jagged(values: torch.Tensor) -> torch.Tensor:
    rows = len(values)
    return torch.nested.nested_tensor_from_jagged(values, torch.tensor([0, rows // 3, rows // 2, rows]))


def backward_of(results: Any, *operands: torch.Tensor) -> list[torch.Tensor]:
    """Puts a backward pass into a trace. How a gradient is laid out is autograd's choice, so they are copied."""
    results = [leaf for leaf in tree_leaves(results) if torch.is_tensor(leaf) and leaf.requires_grad]
    gradients = torch.autograd.grad(results, operands, list(map(torch.ones_like, results)), materialize_grads=True)
    return [gradient.clone(memory_format=torch.contiguous_format) for gradient in gradients]
