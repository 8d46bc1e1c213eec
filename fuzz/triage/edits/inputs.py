"""Edits that make the inputs of a case simpler. An edit of one input applies to it in every call."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce

from shapefuzz.strategies.input_kinds.layout import (
    contiguous,
    extent,
    order_and_gaps,
    resized,
    strides_for,
    without_dim,
)
from shapefuzz.strategies.input_kinds.registry import kind_of
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.strategies.model import (
    RAMP,
    Argument,
    Arguments,
    Case,
    Input,
    Wrapper,
    substitute,
    tensors_of,
    unwrapped,
)

Change = Callable[[Input], Input]


def _dense(spec: Input) -> Input:
    return replace(spec, strides=strides_for(spec.sizes, order_and_gaps(spec)[0], [1] * len(spec.sizes)))


_SIMPLER: tuple[Change, ...] = (
    lambda spec: replace(spec, alias_of=None, same_as=None),
    lambda spec: replace(spec, view=None),
    lambda spec: replace(spec, imaginary=()),
    lambda spec: replace(spec, strides=contiguous(spec.sizes)),
    _dense,
    lambda spec: replace(spec, offset=0),
    lambda spec: replace(spec, offset=min(spec.offset, 1)),
    lambda spec: replace(spec, dims=tuple("static" if kind == "static" else "dynamic" for kind in spec.dims)),
)


def changing(case: Case, change: Change, only: str | None = None) -> Case:
    def changed(spec: Argument) -> Argument:
        return change(spec) if isinstance(spec, Input) and only in (None, spec.name) else spec

    def in_step(call: Arguments) -> Arguments:
        """An input that is the same object as another has to be described as that one is."""
        specs = {spec.name: spec for spec in tensors_of(call)}
        twice = (replace(specs[s.same_as], name=s.name, same_as=s.same_as) for s in specs.values() if s.same_as)
        return reduce(substitute, twice, call)

    return case.with_calls([in_step(tuple(map(changed, call))) for call in case.calls])


def _all_then_each(case: Case, change: Change) -> Iterator[Case]:
    yield changing(case, change)
    yield from (changing(case, change, spec.name) for spec in tensors_of(case.inputs))


def drop_calls(case: Case) -> Iterator[Case]:
    calls = list(case.calls)
    if len(calls) > 2:
        yield case.with_calls([calls[0], calls[-1]])
    for position in reversed(range(len(calls))) if len(calls) > 1 else ():
        yield case.with_calls(calls[:position] + calls[position + 1 :])


def with_plain_trait(family: str, trait: str, spec: Input) -> Input:
    def plainer(wrapper: Wrapper) -> Wrapper:
        first = FAMILIES[family].traits[trait][0]
        return replace(wrapper, traits=tuple((name, first if name == trait else v) for name, v in wrapper.traits))

    wrappers = (plainer(wrapper) if wrapper.family == family else wrapper for wrapper in spec.wrappers)
    # A generated class cannot wrap itself.
    return replace(spec, wrappers=tuple(dict.fromkeys(wrappers)))


def _as_two_tensor(spec: Input) -> Input:
    elaborate = any(wrapper.family in ("generated", "dtensor") for wrapper in spec.wrappers)
    return replace(spec, wrappers=(Wrapper("two_tensor"),)) if elaborate else spec


def unwrap(case: Case) -> Iterator[Case]:
    """Plain tensors first, then torch's own TwoTensor, then fewer layers and plainer traits."""
    yield case.with_calls([unwrapped(call) for call in case.calls])
    yield changing(case, _as_two_tensor)
    yield from _all_then_each(case, lambda spec: replace(spec, wrappers=spec.wrappers[1:]))
    yield changing(case, lambda spec: replace(spec, wrappers=spec.wrappers[:1]))
    for family in case.families:
        for trait in FAMILIES[family].traits:
            yield changing(case, partial(with_plain_trait, family, trait))


def drop_gradients(case: Case) -> Iterator[Case]:
    yield from _all_then_each(case, lambda spec: replace(spec, requires_grad=False))


def _as_float32(dtype: str, spec: Input) -> Input:
    return replace(spec, dtype="float32") if spec.dtype == dtype else spec


def use_float32(case: Case) -> Iterator[Case]:
    """Operands of one dtype change together, since mixed ones take other code. Indices and masks may have to stay."""
    for dtype in dict.fromkeys(spec.dtype for spec in tensors_of(case.inputs) if spec.dtype != "float32"):
        change = partial(_as_float32, dtype)
        yield from _all_then_each(case, change) if dtype in ("int64", "bool") else [changing(case, change)]


def simplify_inputs(case: Case) -> Iterator[Case]:
    for change in _SIMPLER:
        yield from _all_then_each(case, change)
    for spec in case.inputs:
        yield from (replace(case, inputs=substitute(case.inputs, simpler)) for simpler in kind_of(spec).shrink(spec))


def use_plain_data(case: Case) -> Iterator[Case]:
    """Only indices, masks and the like keep values of their own."""
    yield from _all_then_each(case, lambda spec: replace(spec, values=RAMP))


def without_unused_values(case: Case) -> Case:
    """A list of values that was drawn for a long tensor may be longer than the reduced one's storage."""
    most = max((extent(spec) for call in case.calls for spec in tensors_of(call)), default=0)
    return changing(case, lambda spec: replace(spec, values=spec.values[: max(most, len(RAMP))]))


def _without(dim: int, rank: int, spec: Input) -> Input:
    return without_dim(spec, dim) if len(spec.sizes) == rank else spec


def drop_dims(case: Case) -> Iterator[Case]:
    """Down to rank 1: a 0-d tensor takes other code, so it would be no simpler."""
    for rank in sorted({len(spec.sizes) for spec in tensors_of(case.inputs)} - {0, 1}, reverse=True):
        for dim in range(rank):
            yield from _all_then_each(case, partial(_without, dim, rank))


def resizing(old: int, new: int, spec: Input) -> Input:
    return resized(spec, [new if size == old else size for size in spec.sizes])


def shrink_sizes(case: Case) -> Iterator[Case]:
    """Towards 2, from both sides: sizes 0 and 1 are special, so they stay only where they matter."""
    for size in sorted({size for call in case.calls for spec in tensors_of(call) for size in spec.sizes} - {2}):
        for new in (2, 3) if size < 2 else dict.fromkeys(n for n in (2, 3, 4, size // 2) if 2 <= n < size):
            yield changing(case, partial(resizing, size, new))
        if size < 2:
            yield from _all_then_each(case, partial(resizing, size, 2))


def make_static(case: Case) -> Iterator[Case]:
    yield from _all_then_each(case, lambda spec: replace(spec, dims=("static",) * len(spec.dims)))
