# oracle=guards paths=fake,cached,proxy
"""The FFTs, and no other op, take a length that is an expression at its example's value, with no guard."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only


def _frozen(size: Any) -> Any:
    return size if size.node.expr.is_Symbol or not size.node.has_hint() else size.node.hint


def with_frozen_lengths(transform: Callable[..., Any]) -> Callable[..., Any]:
    def transformed(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = tree_map_only(torch.SymInt, _frozen, (args, kwargs))
        return transform(*args, **kwargs)

    return transformed


for name in dir(torch.fft):
    if name.endswith(("fft", "fft2", "fftn")):
        setattr(torch.fft, name, with_frozen_lengths(getattr(torch.fft, name)))
