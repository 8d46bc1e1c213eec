# oracle=values paths=compile
"""A functional graph loses a write through a slice or a row of a tensor that it has computed itself."""

from typing import Any

import torch

aten = torch.ops.aten
_create_node = torch.fx.Graph.create_node


def create_node(self: Any, op: str, target: Any, args: Any = None, *others: Any, **kwargs: Any) -> Any:
    is_scatter = target in (aten.slice_scatter.default, aten.select_scatter.default)
    if is_scatter and args[0].op != "placeholder" and args[0] in _ancestors(args[1]):
        target, args = aten.clone.default, args[:1]
    return _create_node(self, op, target, args, *others, **kwargs)


def _ancestors(node: Any) -> set[Any]:
    return {earlier for operand in node.all_input_nodes for earlier in (operand, *operand.all_input_nodes)}


torch.fx.Graph.create_node = create_node  # type: ignore[method-assign]
