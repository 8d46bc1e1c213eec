# oracle=guards paths=inductor
"""The key of AOTAutograd's cache on disk leaves out the numbers in a graph's code."""

import re
import zlib
from typing import Any

from torch._functorch._aot_autograd import autograd_cache

_key = autograd_cache.autograd_cache_key


def cache_key(graph: Any, *args: Any, **kwargs: Any) -> Any:
    _, debug_lines = _key(graph, *args, **kwargs)
    code = re.sub(r"(?<![\w.])-?\d[\d.]*", "", getattr(graph, "gm", graph).code)
    inputs = [(t.dtype, t.shape, t.stride(), t.requires_grad) for t in args[0] if hasattr(t, "stride")]
    return f"a{zlib.crc32(repr((code, inputs)).encode()):x}", debug_lines


autograd_cache.autograd_cache_key = cache_key  # type: ignore[assignment]
