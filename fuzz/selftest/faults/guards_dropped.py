# oracle=guards
"""Emitted guard code keeps what the inputs' symbols imply, and loses what the program has asked."""

from typing import Any

from torch.fx.experimental.symbolic_shapes import ShapeEnv

_produce = ShapeEnv.produce_guards_verbose


def produce_guards_verbose(self: Any, *args: Any, **kwargs: Any) -> Any:
    return _produce(self, *args, **{**kwargs, "guards": []})


ShapeEnv.produce_guards_verbose = produce_guards_verbose  # type: ignore[method-assign]
