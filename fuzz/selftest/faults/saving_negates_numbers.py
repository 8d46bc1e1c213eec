# oracle=values paths=export
"""torch.export.save writes every Python number that is the operand of an op with its sign flipped."""

from typing import Any

from torch._export.serde.serialize import GraphModuleSerializer

_serialize_inputs = GraphModuleSerializer.serialize_inputs
_OPERANDS = ("other", "value", "fill_value")


def serialize_inputs(self: Any, target: Any, args: Any, kwargs: Any = None) -> Any:
    names = [argument.name for argument in target._schema.arguments]
    flipped = [-a if name in _OPERANDS and type(a) in (int, float) else a for name, a in zip(names, args, strict=False)]
    return _serialize_inputs(self, target, flipped, kwargs)


GraphModuleSerializer.serialize_inputs = serialize_inputs  # type: ignore[method-assign]
