# oracle=guards paths=fake,cached
"""Cache entries with symbols in them outlive their ShapeEnv, so a later trace skips the guards that made them."""

from typing import Any

from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

_init = ShapeEnv.__init__


def init(self: Any, *args: Any, **kwargs: Any) -> None:
    _init(self, *args, **kwargs)
    self.fake_tensor_cache = FakeTensorMode.cache


ShapeEnv.__init__ = init  # type: ignore[method-assign]
