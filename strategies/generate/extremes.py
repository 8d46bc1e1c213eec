"""The sizes, types and numbers at which generated code goes wrong: it works on vectors and tiles, in machine types."""

import math
from functools import cache

import torch
from hypothesis import strategies as st

from shapefuzz.strategies.draw import mix, pick, weighted
from shapefuzz.strategies.model import RAMP

# A vector holds 4 to 64 elements. Each width comes with its neighbours, which leave a tail or fall short.
LONG_SIZES = (8, 7, 9, 16, 15, 17, 24, 32, 31, 33, 48, 64, 63, 65, 100, 128, 127, 129, 256, 257, 300)
DTYPE_WEIGHTS = mix(
    ("float32", "float16", "bfloat16", "float64", "int64", "int32", "int16", "int8", "uint8", "bool", "complex64"),
    "float32", "float16", "bfloat16",
)  # fmt: skip

# A prime beyond the longest size, so that no two elements along one dim are equal.
_PERIOD = 307
_DISTINCT = tuple(113 * position % _PERIOD - _PERIOD // 2 for position in range(_PERIOD))
_NO_ZEROS = (1, -2, 3, 9, 5, -6, 7, 4, -1, 2, 6)
_POSITIVE = tuple(abs(value) for value in _NO_ZEROS)
_NEGATIVE = tuple(-value for value in _POSITIVE)


@cache
def special_numbers(dtype: str) -> tuple[float, ...]:
    """Values of the type that take code of their own."""
    kind = getattr(torch, dtype)
    if kind.is_floating_point or kind.is_complex:
        return (-0.0, math.inf, -math.inf, math.nan)
    if kind == torch.bool:
        return (0, 1)
    limits = torch.iinfo(kind)
    return (limits.max, limits.min, limits.max - 1, limits.min + 1)


@st.composite
def _among_ordinary(draw: st.DrawFn, special: tuple[float, ...]) -> tuple[float, ...]:
    """One special value alone, rare or frequent, or all of them. A rare one shows how far it spreads."""
    one = pick(draw, special)
    match draw(weighted(mix(("frequent", "rare", "all", "only")))):
        case "frequent":
            # It takes the place of no zero: minus zero equals that, and the values would pass for the default.
            return (*RAMP[:2], one, *RAMP[3:])
        case "rare":
            return (*(RAMP * 4)[:5], one, *(RAMP * 4)[:37])
        case "all":
            return (RAMP[0], *special[:2], *RAMP[1:5], *special[2:], *RAMP[5:9])
    return (one,)


@cache
@st.composite
def contents(draw: st.DrawFn, dtype: str) -> tuple[float, ...]:
    """The values of a tensor."""
    if dtype == "bool":
        return pick(draw, ((1, 0, 1, 1, 0), (0,), (1,), (*[0] * 42, 1), (*[1] * 42, 0)))
    fractional = "int" not in dtype
    match draw(weighted({"ramp": 2, "no zeros": 3, "no ties": 3, "fractions": 2 * fractional, "special": 5})):
        case "no zeros":
            return pick(draw, (_NO_ZEROS, _POSITIVE, _NEGATIVE))
        case "no ties":
            return tuple(value / 16 for value in _DISTINCT) if fractional else _DISTINCT
        case "fractions":
            return tuple(value / 4 for value in RAMP)
        case "special":
            return draw(_among_ordinary(special_numbers(dtype)))
    return RAMP
