# oracle=cache paths=fake,cached
"""The key of the dispatch cache leaves out the default dtype."""

from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

_cache_key = FakeTensorMode._cache_key


def cache_key(*args: Any) -> Any:
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        return _cache_key(*args)
    finally:
        torch.set_default_dtype(dtype)


FakeTensorMode._cache_key = cache_key  # type: ignore[method-assign,assignment]
