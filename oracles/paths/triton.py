"""The triton path: `torch.compile` on a CUDA GPU, where inductor generates Triton kernels.

Inputs are copied there and results back, so all that judges them stays on the CPU.
"""

import os
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from shapefuzz.oracles.paths.compile import PROMISED, compiled_as
from shapefuzz.oracles.readers import Program
from shapefuzz.oracles.variant import Variant


class Moved(torch.autograd.Function):
    """A tensor, laid out in the same way over a copy of its storage."""

    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, storage: torch.UntypedStorage) -> torch.Tensor:
        ctx.device = tensor.device
        moved = torch.empty(0, dtype=tensor.dtype, device=storage.device)
        moved.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
        torch._C._set_conj(moved, tensor.is_conj())
        torch._C._set_neg(moved, tensor.is_neg())
        return moved

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return gradient.to(ctx.device), None


def moved_to(device: str, tree: Any, copies: dict[torch.UntypedStorage, torch.UntypedStorage]) -> Any:
    """Tensors that share a storage go on sharing one. `copies` gains the copy of each storage that it lacks."""
    moved: dict[int, torch.Tensor] = {}

    def move(tensor: torch.Tensor) -> torch.Tensor:
        storage = tensor.untyped_storage()
        if storage not in copies:
            copies[storage] = torch.UntypedStorage(storage.nbytes(), device=device).copy_(storage)
        return moved.setdefault(id(tensor), Moved.apply(tensor, copies[storage]))

    return tree_map_only(torch.Tensor, move, tree)


def on_device(function: Program, device: str = "cuda") -> Program:
    """It takes and returns CPU tensors. Their layouts, aliases, writes and gradients are those on the device."""

    def call(*args: Any) -> dict[str, Any]:
        # With TF32, a convolution's result depends on the layout that the compiler picks.
        torch.backends.cudnn.allow_tf32 = False
        torch.cuda.manual_seed(torch.initial_seed())
        copies: dict[torch.UntypedStorage, torch.UntypedStorage] = {}
        moved = moved_to(device, args, copies)
        try:
            with torch.device(device):
                out = function(*moved)
        finally:
            abort_if_broken(device)
        for original, copy in copies.items():
            original.copy_(copy)
        results: dict[str, Any] = moved_to("cpu", out, {copy: original for original, copy in copies.items()})
        return results

    return call


def abort_if_broken(device: str) -> None:
    """After a failed assert or a bad address in a kernel, every call to CUDA fails. That is a GPU's segfault."""
    try:
        torch.get_device_module(device).synchronize()
    except RuntimeError:
        os.abort()


def triton_static(program: Program, backend: Any) -> Program:
    return on_device(compiled_as(program, backend, dynamic=False))


def triton_dynamic(program: Program, backend: Any) -> Program:
    return on_device(compiled_as(program, backend, dynamic=True))


VARIANTS = (
    Variant(triton_static, PROMISED, backend="inductor", probed=True, tried_in_blame=True),
    Variant(triton_dynamic, PROMISED, backend="inductor", probed=True),
)
