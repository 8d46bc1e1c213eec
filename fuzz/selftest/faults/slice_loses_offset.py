# oracle=metadata
"""Fake slices and selects forget their storage offset."""

from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

_dispatch = FakeTensorMode.dispatch


def dispatch(self: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    out: Any = _dispatch(self, func, types, args, kwargs or {})
    if func in (torch.ops.aten.slice.Tensor, torch.ops.aten.select.int):
        return _dispatch(self, torch.ops.aten.as_strided.default, types, (out, out.shape, out.stride(), 0), {})
    return out


FakeTensorMode.dispatch = dispatch  # type: ignore[method-assign]
