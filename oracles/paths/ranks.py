"""The ranks path: DTensors with real data on every rank, which LocalTensorMode simulates in one process."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.utils._pytree import tree_map_only

from shapefuzz.oracles.properties import SHAPE
from shapefuzz.oracles.readers.gradients import drawn_like, with_gradients
from shapefuzz.oracles.readers.runs import Program
from shapefuzz.oracles.readers.tensors import close
from shapefuzz.oracles.variant import Variant
from shapefuzz.strategies.case.runtime.tensors import fake_mesh


def spread(whole: torch.Tensor, mesh: Any, names: list[str]) -> Any:
    """The tensor as a DTensor of the same value. Only halves are exact, so other sums are left replicated."""
    from torch.distributed._local_tensor import LocalTensor

    # A collective is simulated only for a LocalTensor.
    copies = LocalTensor({rank: whole.detach().contiguous().clone() for rank in mesh.mesh.flatten().tolist()})
    placements: list[Any] = []
    for name, ranks in zip(names, mesh.shape, strict=False):
        dim = int(name[6]) if name.startswith("Shard") else whole.dim()
        partial = name == "Partial()" and ranks == 2 and whole.is_floating_point()
        placements.append(Partial() if partial else Shard(dim) if dim < whole.dim() else Replicate())
    stored = [Replicate() if placement.is_partial() else placement for placement in placements]
    local = distribute_tensor(copies, mesh, stored, src_data_rank=None).to_local()
    for placement in placements:
        local = local / 2 if placement.is_partial() else local
    tensor = DTensor.from_local(local, mesh, placements, shape=whole.shape, stride=torch.empty(whole.shape).stride())
    return tensor.requires_grad_(whole.requires_grad)


def spread_tangent(result: Any, position: int) -> Any:
    """The tangent that the reference draws for its plain result, placed as this result is."""
    whole = drawn_like(result, position)
    if not isinstance(result, DTensor):
        return whole
    names = [f"Shard({p.dim})" if isinstance(p, Shard) else "Replicate()" for p in result.placements]
    return spread(whole, result.device_mesh, names)


def gathered(tensor: Any) -> Any:
    """The whole tensor as every rank sees it, after a detour through another sharding."""
    if isinstance(tensor, DTensor):
        detour = [Shard(tensor.dim() - 1) if tensor.dim() else Replicate()] + [Replicate()] * (
            tensor.device_mesh.ndim - 1
        )
        tensor = tensor.redistribute(placements=detour).full_tensor()
    tensor = tensor.wait() if hasattr(tensor, "wait") else tensor
    return tensor.detach()


def on_one_rank(tensor: Any) -> Any:
    """The first rank's copy; where the ranks disagree, the sum of all copies, which cannot be right."""
    first, *others = getattr(tensor, "_local_tensors", {0: tensor}).values()
    return first if all(close(first, other) for other in others) else sum(others, first)


@contextmanager
def own_sharding_cache() -> Iterator[None]:
    """DTensor caches sizes that hold for one rank only, and here the process is another rank than elsewhere."""
    from torch.distributed.tensor._redistribute import _gen_transform_infos
    from torch.distributed.tensor.debug import _clear_sharding_prop_cache

    def clear() -> None:
        _clear_sharding_prop_cache()  # type: ignore[no-untyped-call,unused-ignore]
        _gen_transform_infos.cache_clear()

    clear()
    try:
        yield
    finally:
        clear()


def ranks_local(program: Program, distributions: list[Any]) -> Program:
    """Takes plain tensors, and gives back plain results and gradients."""
    from torch.distributed._local_tensor import LocalTensorMode

    shape = next(distribution[0] for distribution in distributions if distribution)
    # The fake process group has this process at rank 3, and a mesh has to start at a multiple of its size.
    mesh = fake_mesh(shape, 3 % math.prod(shape))
    differentiated = with_gradients(program, tangent_of=spread_tangent)

    def call(*args: Any) -> dict[str, Any]:
        tensors = [arg for arg in args if torch.is_tensor(arg)]
        with LocalTensorMode(frozenset(mesh.mesh.flatten().tolist())), own_sharding_cache():
            placed = {
                id(t): spread(t, mesh, d[1] if d else ["Replicate()"] * 2)
                for t, d in zip(tensors, distributions, strict=True)
            }
            out = differentiated(*(placed.get(id(arg), arg) for arg in args))
            whole = tree_map_only(torch.Tensor, gathered, (out, [placed[id(tensor)] for tensor in tensors]))
        out, after = tree_map_only(torch.Tensor, on_one_rank, whole)
        for tensor, values in zip(tensors, after, strict=True):
            if not close(tensor.detach(), values, rtol=0, atol=0):
                tensor.detach().copy_(values)
        return dict(out)

    return call


VARIANTS = (Variant(ranks_local, (*SHAPE, "device"), keeps_aliasing=False),)
