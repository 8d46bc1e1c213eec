# oracle=values paths=compile
"""The backward wrapper reads a tangent as contiguous, whatever its strides."""

from typing import Any

import torch
from torch._functorch._aot_autograd import runtime_wrappers

_coerce = runtime_wrappers.coerce_to_expected_memory_format


def coerce(tangent: Any, memory_format: Any) -> Any:
    if type(tangent) is torch.Tensor and tangent.untyped_storage().nbytes() >= tangent.nbytes:
        tangent = tangent.as_strided(tangent.shape, torch.empty(tangent.shape).stride(), 0)
    return _coerce(tangent, memory_format)


runtime_wrappers.coerce_to_expected_memory_format = coerce  # type: ignore[assignment]
