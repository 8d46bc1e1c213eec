# oracle=subclass subclasses=generated
"""Size and stride queries ignore a wrapper subclass's dispatch policy."""

from typing import Any

import torch

_make: Any = torch.Tensor._make_wrapper_subclass


def make(cls: type, *args: Any, **kwargs: Any) -> Any:
    if cls.__name__ != "NestedTensor":  # It has no sizes but those that it gives in Python.
        kwargs.pop("dispatch_sizes_strides_policy", None)
    return _make(cls, *args, **kwargs)


torch.Tensor._make_wrapper_subclass = staticmethod(make)  # type: ignore[method-assign]
