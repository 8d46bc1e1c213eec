# oracle=sources
"""The Source recorded for a size symbol always names dim 0."""

from dataclasses import replace
from typing import Any

from torch.fx.experimental.symbolic_shapes import ShapeEnv

_create_symbol = ShapeEnv.create_symbol


def create_symbol(self: Any, *args: Any, **kwargs: Any) -> Any:
    symbol = _create_symbol(self, *args, **kwargs)
    sources = self.var_to_sources.get(symbol, [])
    sources[:] = [replace(source, idx=0) if getattr(source, "idx", None) else source for source in sources]
    return symbol


ShapeEnv.create_symbol = create_symbol  # type: ignore[method-assign]
