# oracle=values paths=export
"""The decompositions in export's default table give a fresh result with its last dim reversed."""

from typing import Any

import torch
from torch.export.decomp_utils import CustomDecompTable

_materialize = CustomDecompTable.materialize


def flipped(decomposition: Any) -> Any:
    def decompose(*args: Any, **kwargs: Any) -> Any:
        out = decomposition(*args, **kwargs)
        return out.flip(-1) if torch.is_tensor(out) and out.dim() and not out._is_view() else out

    return decompose


def materialize(self: Any) -> Any:
    table: dict[Any, Any] = _materialize(self)
    return {op: rule if op.is_view or op._schema.is_mutable else flipped(rule) for op, rule in table.items()}


CustomDecompTable.materialize = materialize  # type: ignore[method-assign]
