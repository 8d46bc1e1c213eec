"""Strides: drawing them, and carrying a layout over to other sizes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice, permutations
from typing import NamedTuple

from hypothesis import strategies as st

from shapefuzz.strategies.draw import mix, pick, weighted
from shapefuzz.strategies.model import Arguments, Input, substitute

LAYOUTS = mix(("contiguous", "permuted", "channels_last", "stepped", "offset", "expanded"), "contiguous")
_MOST_ORDERS = 720


def strides_for(sizes: Sequence[int], order: Sequence[int], gaps: Sequence[int]) -> tuple[int, ...]:
    """`order` lists dims from the innermost out. A gap of 0 expands a dim; one of 2 skips elements."""
    strides, span = [0] * len(sizes), 1
    for dim in order:
        if gaps[dim]:
            strides[dim] = span * gaps[dim]
            span = strides[dim] * max(sizes[dim], 1)
    return tuple(strides)


def contiguous(sizes: Sequence[int]) -> tuple[int, ...]:
    return strides_for(sizes, range(len(sizes))[::-1], [1] * len(sizes))


def order_and_gaps(spec: Input) -> tuple[list[int], list[int]]:
    rank = len(spec.sizes)
    order = sorted(range(rank), key=lambda dim: (spec.strides[dim], spec.sizes[dim] > 1, -dim))
    gaps, span = [0] * rank, 1
    for dim in order:
        if spec.strides[dim]:
            gaps[dim] = max(1, -(-spec.strides[dim] // span))
            span = spec.strides[dim] * max(spec.sizes[dim], 1)
    return order, gaps


def resized(spec: Input, sizes: Sequence[int]) -> Input:
    if tuple(sizes) == spec.sizes:
        return spec
    return replace(spec, sizes=tuple(sizes), strides=strides_for(sizes, *order_and_gaps(spec)))


def without_dim(spec: Input, dim: int) -> Input:
    order, gaps = order_and_gaps(spec)
    keep = [d for d in range(len(spec.sizes)) if d != dim]
    sizes = tuple(spec.sizes[d] for d in keep)
    strides = strides_for(sizes, [keep.index(d) for d in order if d != dim], [gaps[d] for d in keep])
    return replace(spec, sizes=sizes, strides=strides, dims=tuple(spec.dims[d] for d in keep))


def nominal_numel(sizes: Sequence[int]) -> int:
    """The number of elements, with an empty dim taken as 1: a reduction over that dim makes so many."""
    return math.prod(max(size, 1) for size in sizes)


def positions(spec: Input) -> set[int]:
    """Where its elements lie in the storage."""
    found = {spec.offset}
    for size, stride in zip(spec.sizes, spec.strides, strict=True):
        found = {start + index * stride for start in found for index in range(size)}
    return found


def extent(spec: Input) -> int:
    """The number of storage elements that the input needs."""
    if 0 in spec.sizes:
        return spec.offset
    return spec.offset + 1 + sum((n - 1) * stride for n, stride in zip(spec.sizes, spec.strides, strict=True))


class Layout(NamedTuple):
    """A layout for any sizes of one rank. `strides_for` says what `order` and `gaps` mean."""

    order: tuple[int, ...]
    gaps: tuple[int, ...]
    offset: int = 0


@cache
def layouts_named(name: str, rank: int) -> tuple[Layout, ...]:
    """Every layout of one of the kinds in `LAYOUTS`; the contiguous one, if the rank has none of that kind."""
    plain = Layout(tuple(range(rank))[::-1], (1,) * rank)
    if name == "permuted":
        return tuple(plain._replace(order=order) for order in islice(permutations(plain.order), _MOST_ORDERS))
    if name == "channels_last" and rank >= 3:
        return (plain._replace(order=(1, *range(rank - 1, 1, -1), 0)),)
    if name in ("stepped", "expanded") and rank:
        gaps = (0,) if name == "expanded" else (2, 3)
        return tuple(
            plain._replace(gaps=tuple(gap if d == dim else 1 for d in range(rank)))
            for gap in gaps
            for dim in range(rank)
        )
    if name == "offset":
        return tuple(plain._replace(offset=offset) for offset in range(1, 10))
    return (plain,)


@cache
@st.composite
def layouts(draw: st.DrawFn, rank: int, names: tuple[str, ...] | None = None) -> Layout:
    """Each of `names` is as likely as the others. With none given, the weights are those of `LAYOUTS`."""
    choices = layouts_named(pick(draw, names) if names else draw(weighted(LAYOUTS)), rank)
    return pick(draw, choices) if len(choices) > 1 else choices[0]


def laid_out(spec: Input, layout: Layout) -> Input:
    return replace(spec, strides=strides_for(spec.sizes, layout.order, layout.gaps), offset=layout.offset)


def map_sizes(call: Arguments, change: Callable[[int], int]) -> Arguments:
    """Change every size that is not static. Equal sizes stay equal."""

    def changed(spec: Input) -> Input:
        kinds = zip(spec.sizes, spec.dims, strict=True)
        return resized(spec, [size if kind == "static" else change(size) for size, kind in kinds])

    return tuple(changed(spec) if isinstance(spec, Input) else spec for spec in call)


def with_size(call: Arguments, old: int, new: int) -> Arguments:
    return map_sizes(call, lambda size: new if size == old else size)


def with_dim(call: Arguments, spec: Input, dim: int, size: int) -> Arguments:
    return substitute(call, resized(spec, [*spec.sizes[:dim], size, *spec.sizes[dim + 1 :]]))
