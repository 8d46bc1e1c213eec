# oracle=cache
"""The dispatch cache's key leaves out the dtype of tensors."""

from dataclasses import replace
from typing import Any

from torch._subclasses.fake_tensor import TensorMetadata

_flatten_into: Any = TensorMetadata._flatten_into


def flatten_into(self: Any, *args: Any) -> None:
    _flatten_into(replace(self, dtype=None, storage_bytes=None), *args)


TensorMetadata._flatten_into = flatten_into  # type: ignore[method-assign,assignment]
