"""Running a program with its backward pass, on seeded tangents."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

from shapefuzz.oracles.readers.runs import Program


def drawn_like(result: torch.Tensor, seed: int) -> torch.Tensor:
    """For a tangent, which must not depend on the result's values, or a zero result would hide its gradient."""
    with _disable_current_modes():  # To a mode that follows the program, this is no random op.
        generator, dtype = torch.Generator().manual_seed(seed), torch.cfloat if result.is_complex() else torch.float
        return torch.randn(result.shape, dtype=dtype, generator=generator).to(result.dtype)


def without_partial(result: Any) -> Any:
    """AOTAutograd would sum a Partial tangent over the ranks, which the fake process group cannot do."""
    if not any(placement.is_partial() for placement in getattr(result, "placements", ())):
        return result
    placements = [torch.distributed.tensor.Replicate() if p.is_partial() else p for p in result.placements]
    local, mesh = result.to_local(), result.device_mesh
    return type(result).from_local(local, mesh, placements, shape=result.shape, stride=result.stride())


def subclass_tangent(result: Any, seed: int) -> Any:
    """A tensor of the result's class with drawn data. It is the result itself if the class cannot be written to."""
    with suppress(Exception):
        copy = result.clone()
        data = copy._values if copy.is_nested else getattr(copy, "_local_tensor", copy)
        data.copy_(drawn_like(data, seed))
        if type(copy) is type(result):
            return copy
    return result


def tangent(result: torch.Tensor, position: int) -> Any:
    """Every other plain one has its dims the other way round in memory."""
    with torch._C.DisableTorchFunctionSubclass():
        if type(result.detach()) is not torch.Tensor or result.is_nested:
            return subclass_tangent(without_partial(result.detach()), position)
        order = list(range(result.dim()))[:: 1 if position % 2 else -1]
        return drawn_like(result, position).permute(order).clone(memory_format=torch.contiguous_format).permute(order)


def with_gradients(
    function: Program,
    around_backward: Callable[[Any], Any] = nullcontext,
    tangent_of: Callable[[torch.Tensor, int], torch.Tensor] = tangent,
) -> Program:
    def run(*args: Any) -> dict[str, Any]:
        parameters = [p for arg in args if isinstance(arg, torch.nn.Module) for p in arg.parameters()]
        wanted = [leaf for leaf in (*args, *parameters) if torch.is_tensor(leaf) and leaf.requires_grad]
        out = dict(function(*args))
        results = [t for t in tree_leaves(out) if torch.is_tensor(t) and t.requires_grad]
        if results and wanted and "gradients" not in out:
            tangents = [tangent_of(result, position) for position, result in enumerate(results)]
            with around_backward(args):
                out["gradients"] = torch.autograd.grad(results, wanted, tangents, materialize_grads=True)
        return out

    return run
