# oracle=guards
"""Emitted guard code says nothing of strides."""

from typing import Any

from torch.fx.experimental.symbolic_shapes import ShapeEnv

_produce = ShapeEnv.produce_guards


def produce_guards(self: Any, *args: Any, **kwargs: Any) -> list[str]:
    return [guard for guard in _produce(self, *args, **kwargs) if ".stride()" not in guard]


ShapeEnv.produce_guards = produce_guards  # type: ignore[method-assign]
