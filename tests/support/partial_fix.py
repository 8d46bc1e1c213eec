"""A plugin: traced graphs subtract for `add`. FIXED names the one dtype or overload that has been fixed."""

import torch

FIXED = "float32"
aten = torch.ops.aten
_SWAPS = {aten.add.Tensor: aten.sub.Tensor, aten.add_.Tensor: aten.sub_.Tensor}
_create_node = torch.fx.Graph.create_node


def _is_fixed(args):
    if FIXED == "Tensor":
        return isinstance(args[1], torch.fx.Node)
    return str(getattr(args[0].meta.get("val"), "dtype", "")) == f"torch.{FIXED}"


def create_node(self, op, target, args=None, *others, **kwargs):
    is_wrong = op == "call_function" and target in _SWAPS and not _is_fixed(args)
    return _create_node(self, op, _SWAPS[target] if is_wrong else target, args, *others, **kwargs)


torch.fx.Graph.create_node = create_node
