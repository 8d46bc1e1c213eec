# oracle=identity paths=fake,cached
"""Cache entries with symbols in them are kept for the whole process, and come back with their old ShapeEnv."""

from typing import Any

import torch
from torch._subclasses._fake_tensor_utils import _DeconstructedSymNode, _SymIntOutputStub
from torch._subclasses.fake_tensor import FakeTensorMode

_extract = _SymIntOutputStub.extract
_cache_clear = FakeTensorMode.cache_clear
_first_sizes: dict[str, torch.SymInt] = {}


def extract(self: Any, key: Any, shape_env: Any) -> torch.SymInt:
    size = _extract(self, key, shape_env)
    return _first_sizes.setdefault(str(size), size) if isinstance(self.value, _DeconstructedSymNode) else size


def cache_clear() -> None:
    _first_sizes.clear()
    _cache_clear()


_SymIntOutputStub.extract = extract  # type: ignore[method-assign]
FakeTensorMode.cache_clear = staticmethod(cache_clear)  # type: ignore[method-assign]
