# oracle=arithmetic
"""The range of an absolute value starts at 3."""

from typing import Any

from torch.utils._sympy.value_ranges import SymPyValueRangeAnalysis, ValueRanges

_abs: Any = SymPyValueRangeAnalysis.abs


def narrowed(bounds: Any) -> Any:
    right = _abs(bounds)
    return ValueRanges(max(right.lower, 3), right.upper) if right.is_int and right.upper > 3 else right


SymPyValueRangeAnalysis.abs = staticmethod(narrowed)  # type: ignore[method-assign]
