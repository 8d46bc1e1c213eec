"""The sizes, layouts and values that cells give to a sample's operands."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import torch

from shapefuzz.strategies.input_kinds.layout import laid_out, layouts_named, nominal_numel, resized
from shapefuzz.strategies.model import RAMP, SMALL, Input

Operands = tuple[Input, ...]
# From the operands and the names of those that hold data, the ways to change them. Eager decides which it takes.
Change = Callable[[Operands, Sequence[str]], Iterator[Operands]]

USUAL = "usual"
# The first operand is the result of a pointwise op, which a compiler may fuse with this one in another order of dims.
COMPUTED = "computed"
MOST_ELEMENTS = 12_000
_MOST_USUAL_ELEMENTS = 2000


def _with_size(operands: Operands, data: Sequence[str], size: int) -> Iterator[Operands]:
    """In one dim of the first operand, the last if eager allows, and in the dims of others that may have to match."""
    first = next((spec for spec in operands if spec.name in data), None)
    for dim, old in reversed(list(enumerate(first.sizes, -len(first.sizes)))) if first else ():
        in_that_dim = [
            [size if (at, n) == (dim, old) else n for at, n in enumerate(spec.sizes, -len(spec.sizes))]
            for spec in operands
        ]
        everywhere = [[size if n == old else n for n in spec.sizes] for spec in operands]
        for sizes in (in_that_dim, everywhere) if old not in (size, 0) else ():
            if max(map(nominal_numel, sizes)) <= MOST_ELEMENTS:
                yield tuple(map(resized, operands, sizes))


def with_vectors(operands: Operands, data: Sequence[str]) -> Iterator[Operands]:
    """A last dim of some whole vectors and a tail, or else the sample's own sizes."""
    for size in (67, 35, 19):
        for changed in _with_size(operands, data, size):
            is_last = any(spec.sizes[-1:] == (size,) for spec in changed)
            if is_last and all(math.prod(spec.sizes) <= _MOST_USUAL_ELEMENTS for spec in changed):
                yield changed
    yield operands


def _with_layout(operands: Operands, data: Sequence[str], layout: str) -> Iterator[Operands]:
    """For all the data, or else for the first operand alone."""
    for base in with_vectors(operands, data):
        for names in (data, data[:1]):
            changed = tuple(
                laid_out(spec, layouts_named(layout, len(spec.sizes))[-1]) if spec.name in names else spec
                for spec in base
            )
            if changed != base:
                yield changed


def _without_dims(operands: Operands, data: Sequence[str], start: int) -> Iterator[Operands]:
    if names := data[start:]:
        yield tuple(replace(s, sizes=(), strides=(), dims=()) if s.name in names else s for s in operands)


CHANGES: dict[str, Change] = {
    **{f"size {size}": partial(_with_size, size=size) for size in (0, 1, 15, 64, 257)},
    **{
        layout: partial(_with_layout, layout=layout)
        for layout in ("permuted", "channels_last", "stepped", "offset", "expanded")
    },
    COMPUTED: partial(_with_layout, layout="permuted"),
    "0-d": partial(_without_dims, start=0),
    "0-d beside the first": partial(_without_dims, start=1),
}


def in_dtype(values: Sequence[float], dtype: str) -> tuple[float, ...]:
    if dtype == "bool":
        return tuple(int(value > 0) for value in values)
    if "int" not in dtype:
        return tuple(values)
    limits = torch.iinfo(getattr(torch, dtype))
    return tuple(max(limits.min, min(limits.max, round(value if limits.min else abs(value)))) for value in values)


@cache
def edge_values(dtype: str) -> list[tuple[float, ...]]:
    """Rows of values that take code of their own. With 8 in a row, 67 elements hold nearly every pair."""
    if dtype == "bool":
        return [(1, 0), (0,), (1,), (*[0] * 42, 1), (*[1] * 42, 0)]
    kind = getattr(torch, dtype)
    if "int" in dtype:
        top, bottom = torch.iinfo(kind).max, torch.iinfo(kind).min
        rows = [
            (0, 1, -1, 2, -3, 7, -8, 5),
            (3, 1, -1, 2, -3, 7, -8, -5),
            (top, bottom or 5, top - 1, bottom + 1, 1, 2, -2, 3),
            (7, 8, 31, 32, 63, 64, 100, 127),
            (2**24 + 1, 2**53 + 1, -(2**24) - 1, 2**31, 255, 256, 3, 1),
        ]
        return [in_dtype(row, dtype) for row in rows]
    limits = torch.finfo(kind)
    # Its square overflows float32 and its sums do not, in any order. No wider type could judge an overflow of float64.
    large = min(limits.max, torch.finfo(torch.float32).max ** 0.75)
    return [
        (0.5, -0.5, 1.5, -2.5, 0, 1, -1, 2),
        (0.125, 0.875, 0.5, 0.25, 0.75, 0.375, 0.625),
        (math.inf, -math.inf, math.nan, -0.0, 0, 1, -1, 2.5),
        (100, -100, 20, -20, 10_000, -1000, 1, 3),
        (large, -large, large / 3, -large / 5, 1, -2, 0.5, 0),
        (limits.eps, -limits.eps, limits.tiny**0.5, limits.eps**0.5, 1, 0, -1, 3),
        SMALL,
        *((*RAMP[:5], rare, *(RAMP * 4)[:37]) for rare in (math.nan, math.inf, -math.inf)),
    ]


def at_edges(operands: Operands, data: Sequence[str]) -> Iterator[Operands]:
    """Each further operand has a longer period than the one before it, so that other values meet."""

    def changed(spec: Input, row: int) -> Input:
        rows, position = edge_values(spec.dtype), data.index(spec.name)
        values = rows[row % len(rows)]
        if position > 1 and "int" not in spec.dtype and max(values) > 1e20 and math.inf not in values:
            return spec  # Whether a product of three overflows depends on their order.
        return replace(spec, values=(*values[position:], *values[:position], *values[-2:][:position]))

    for row in range(max((len(edge_values(spec.dtype)) for spec in operands if spec.name in data), default=0)):
        yield tuple(changed(spec, row) if spec.name in data else spec for spec in operands)
