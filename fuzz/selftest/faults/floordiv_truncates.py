# oracle=arithmetic
"""A symbolic int divided by a negative constant rounds towards zero."""

from typing import Any

import torch

_floordiv: Any = torch.SymInt.__floordiv__


def floordiv(self: Any, other: Any) -> Any:
    return -_floordiv(self, -other) if type(other) is int and other < 0 else _floordiv(self, other)


torch.SymInt.__floordiv__ = floordiv  # type: ignore[method-assign]
