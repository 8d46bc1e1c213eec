# oracle=specialisation
"""Fake cat and clone turn the last size of their result into a constant."""

from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

_dispatch = FakeTensorMode.dispatch


def dispatch(self: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    out: Any = _dispatch(self, func, types, args, kwargs or {})
    if func in (torch.ops.aten.cat.default, torch.ops.aten.clone.default) and out.dim():
        int(out.size(-1))
    return out


FakeTensorMode.dispatch = dispatch  # type: ignore[method-assign]
