# oracle=errors
"""Fake flips and rolls read address 0."""

import ctypes
from typing import Any

from torch._subclasses.fake_tensor import FakeTensorMode

_dispatch = FakeTensorMode.dispatch


def dispatch(self: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    if func.__name__ in ("flip.default", "roll.default"):
        ctypes.string_at(0)
    return _dispatch(self, func, types, args, kwargs or {})


FakeTensorMode.dispatch = dispatch  # type: ignore[method-assign]
