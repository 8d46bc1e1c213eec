"""Other inputs for the same program: other sizes, layouts, offsets and data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from shapefuzz.strategies.draw import in_turns
from shapefuzz.strategies.input_kinds.layout import (
    map_sizes,
    nominal_numel,
    order_and_gaps,
    strides_for,
    with_size,
)
from shapefuzz.strategies.input_kinds.registry import kind_of
from shapefuzz.strategies.model import Arguments, Input, substitute, tensors_of

MAX_PROBE_ELEMENTS = 20_000


def grown(call: Arguments, by: int) -> Arguments:
    return map_sizes(call, lambda size: size + by if size > 1 else size)


def free_sizes(call: Arguments) -> list[int]:
    found = {n for s in tensors_of(call) for n, kind in zip(s.sizes, s.dims, strict=True) if kind != "static"}
    return sorted(found)


def in_proportion(call: Arguments, smallest: int) -> Arguments:
    """Set the smallest size above 1 to `smallest`, and scale its multiples with it."""
    unit = min((size for size in free_sizes(call) if size > 1), default=1)
    return map_sizes(call, lambda size: size // unit * smallest if size % unit == 0 else size)


def with_other_data(call: Arguments) -> Iterator[Arguments]:
    changes: Sequence[Callable[[tuple[float, ...]], tuple[float, ...]]] = (
        lambda values: (0,),
        lambda values: (1,),
        lambda values: tuple(value + 1 for value in values),
        lambda values: (*values[1:], values[0] + 2),
    )
    for change in changes:
        for spec in tensors_of(call):
            yield substitute(call, replace(spec, values=change(spec.values)))


def is_modest(call: Arguments, example: Arguments) -> bool:
    """No tensor is much larger than it is in the example."""
    return all(
        min(spec.sizes, default=0) >= 0
        and nominal_numel(spec.sizes) <= MAX_PROBE_ELEMENTS + 4 * nominal_numel(old.sizes)
        for spec, old in zip(tensors_of(call), tensors_of(example), strict=True)
    )


def single_changes(call: Arguments) -> Iterator[Arguments]:
    """The call with one change to one argument. Tensors that are all static change only if nothing else can."""
    specs = [spec for spec in call if not isinstance(spec, Input) or set(spec.dims) != {"static"}] or call
    # Each argument starts at another change, so that the first few are of all kinds.
    changes = (islice(kind_of(spec).vary(spec, call), 2 * position % 5, None) for position, spec in enumerate(specs))
    return in_turns(*changes)


def _laid_out_otherwise(call: Arguments) -> Iterator[Arguments]:
    """The first tensor with its dims the other way round and at another offset, and the last with gaps."""
    for spec in list(tensors_of(call))[:1]:
        order, gaps = order_and_gaps(spec)
        yield substitute(call, replace(spec, strides=strides_for(spec.sizes, order[::-1], gaps)))
        yield substitute(call, replace(spec, offset=spec.offset + 2))
    for spec in list(tensors_of(call))[-1:]:
        yield substitute(call, replace(spec, strides=tuple(2 * stride for stride in spec.strides)))


def neighbours(call: Arguments) -> Iterator[Arguments]:
    """The standard probes, then every single change."""
    yield from (grown(call, 1), grown(call, 4), in_proportion(call, 1), in_proportion(call, 7))
    yield from _laid_out_otherwise(call)
    for size in free_sizes(call)[:3]:
        yield from (with_size(call, size, 0), with_size(call, size, 1))
    yield from single_changes(call)
