# oracle=values paths=compile
"""The backward wrapper saves tensors without their version counters."""

from typing import Any

from torch.autograd.function import FunctionCtx

_save = FunctionCtx.save_for_backward


def save(self: Any, *tensors: Any) -> None:
    is_compiled = type(self).__name__.startswith("CompiledFunction")
    _save(self, *(tensor.data if is_compiled else tensor for tensor in tensors))


FunctionCtx.save_for_backward = save  # type: ignore[method-assign]
