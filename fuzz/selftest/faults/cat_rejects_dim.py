# oracle=errors
"""Fake cat takes dim 0 only."""

from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

_dispatch = FakeTensorMode.dispatch


def dispatch(self: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    if func is torch.ops.aten.cat.default and len(args) > 1 and args[1] != 0:
        raise RuntimeError("cat: dimension not handled")
    return _dispatch(self, func, types, args, kwargs or {})


FakeTensorMode.dispatch = dispatch  # type: ignore[method-assign]
