# oracle=aliasing
"""Fake permutes and transposes return a tensor with a storage of its own."""

from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

_dispatch = FakeTensorMode.dispatch


def dispatch(self: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    if func in (torch.ops.aten.permute.default, torch.ops.aten.transpose.int, torch.ops.aten.t.default):
        out: Any = _dispatch(self, func, types, args, kwargs or {})
        with self:
            return out.new_empty_strided(out.shape, out.stride())
    return _dispatch(self, func, types, args, kwargs or {})


FakeTensorMode.dispatch = dispatch  # type: ignore[method-assign]
