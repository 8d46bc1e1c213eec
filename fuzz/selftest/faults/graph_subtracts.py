# oracle=values
"""Traced graphs subtract where the program adds, and add where it multiplies."""

from typing import Any

import torch

aten = torch.ops.aten
_SWAPS = {aten.add.Tensor: aten.sub.Tensor, aten.add_.Tensor: aten.sub_.Tensor, aten.mul.Tensor: aten.add.Tensor}
_create_node = torch.fx.Graph.create_node


def create_node(self: Any, op: str, target: Any, *args: Any, **kwargs: Any) -> Any:
    return _create_node(self, op, _SWAPS.get(target, target), *args, **kwargs)


torch.fx.Graph.create_node = create_node  # type: ignore[method-assign]
