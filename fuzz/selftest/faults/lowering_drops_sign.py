# oracle=values paths=inductor
"""Inductor's lowerings of add and sub take the absolute value of their second operand."""

from typing import Any

import torch
from torch._inductor.lowering import lowerings

aten = torch.ops.aten


def with_absolute_operand(lowering: Any) -> Any:
    def lower(a: Any, b: Any, **kwargs: Any) -> Any:
        return lowering(a, lowerings[aten.abs.default](b) if hasattr(b, "get_dtype") else abs(b), **kwargs)

    return lower


for op in (aten.add.Tensor, aten.sub.Tensor):
    lowerings[op] = with_absolute_operand(lowerings[op])
