"""Variations of a user's example. Some will not be valid; the caller drops what eager rejects."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace

from hypothesis import strategies as st

from shapefuzz.checks.constraints import Constraints
from shapefuzz.strategies.case.syntax import rewrite
from shapefuzz.strategies.draw import chance, example, in_turns, integers, pick
from shapefuzz.strategies.generate import probes
from shapefuzz.strategies.input_kinds.layout import (
    LAYOUTS,
    contiguous,
    laid_out,
    layouts_named,
    resized,
    with_dim,
    with_size,
    without_dim,
)
from shapefuzz.strategies.model import Arguments, Case, Input, Scalar, substitute, tensors_of

DTYPES = ("float64", "int64", "float16", "float32", "bfloat16", "int32", "bool", "complex64")
CONTENTS = ((1,), tuple(range(1, 398)), (0,), (-1,))

Change = Callable[[Input], Input]


def _all_and_each(call: Arguments, change: Change) -> Iterator[Arguments]:
    yield tuple(change(spec) if isinstance(spec, Input) else spec for spec in call)
    yield from (substitute(call, change(spec)) for spec in tensors_of(call))


def _with_dtype(dtype: str) -> Change:
    return lambda spec: replace(spec, dtype=dtype, requires_grad=spec.requires_grad and "float" in dtype)


def _with_values(values: tuple[float, ...]) -> Change:
    return lambda spec: replace(spec, values=values)


def _with_layout(draw: st.DrawFn, layout: str) -> Change:
    return lambda spec: laid_out(spec, pick(draw, layouts_named(layout, len(spec.sizes))))


def _reversed_strides(spec: Input) -> Input:
    return replace(spec, strides=contiguous(spec.sizes[::-1])[::-1])


def _with_leading(size: int) -> Change:
    def change(spec: Input) -> Input:
        sizes = (size, *spec.sizes)
        return replace(spec, sizes=sizes, strides=contiguous(sizes), dims=("dynamic", *spec.dims))

    return change


def _with_rank(rank: int, size: int) -> Change:
    def change(spec: Input) -> Input:
        while len(spec.sizes) != rank:
            spec = _with_leading(size)(spec) if len(spec.sizes) < rank else without_dim(spec, 0)
        return spec

    return change


def named_variations(case: Case, constraints: Constraints) -> Iterator[Case]:
    """The example at each rank and dtype that the user has named."""
    ranks = [_with_rank(rank, 2 * constraints.step) for rank in sorted(constraints.ranks or ())]
    for change in (*ranks, *map(_with_dtype, sorted(constraints.dtypes or ()))):
        yield from (replace(case, inputs=call) for call in _all_and_each(case.inputs, change))


def _size_changes(draw: st.DrawFn, call: Arguments, step: int) -> Iterator[Arguments]:
    yield from (probes.grown(call, step), probes.in_proportion(call, step), probes.in_proportion(call, 5 * step))
    for size in probes.free_sizes(call):
        for new in (size + step, step, 0, 2 * step, 2 * size + step):
            yield with_size(call, size, new)
        # Equal sizes may be equal by chance: move some of them.
        for _ in range(6):
            changed = call
            for spec in tensors_of(call):
                sizes = [n + step if n == size and draw(chance(50)) else n for n in spec.sizes]
                changed = substitute(changed, resized(spec, sizes))
            yield changed
    for spec in tensors_of(call):
        yield from (with_dim(call, spec, dim, 1) for dim in range(len(spec.sizes)))


def _other_literal(draw: st.DrawFn, node: ast.expr) -> ast.expr | None:
    if isinstance(node, ast.Constant) and type(node.value) is bool and draw(chance(60)):
        return ast.Constant(not node.value)
    if isinstance(node, ast.Constant) and type(node.value) is float and draw(chance(60)):
        return ast.Constant(pick(draw, (0.0, 0.5, 1.0, 2.5)))
    return None


@st.composite
def _single_changes(draw: st.DrawFn, case: Case, step: int) -> list[list[Case]]:
    """One list for each kind of change."""
    call = case.inputs
    scalars = [spec for spec in call if isinstance(spec, Scalar)]
    layouts = [_reversed_strides, *(_with_layout(draw, layout) for layout in list(LAYOUTS)[1:])]
    kinds = [
        list(_size_changes(draw, call, step)),
        [changed for layout in layouts for changed in _all_and_each(call, layout)],
        [changed for values in CONTENTS for changed in _all_and_each(call, _with_values(values))],
        [
            substitute(call, replace(s, value=n))
            for s in scalars
            for n in (s.value + 1, -1, 0, 1, 2, 3, -2, 2 * s.value + 3)
        ],
    ]
    ranks = (_with_leading(2 * step), lambda spec: without_dim(spec, 0) if spec.sizes else spec)
    kinds.append([changed for dtype in DTYPES for changed in _all_and_each(call, _with_dtype(dtype))])
    kinds.append([changed for rank in ranks for changed in _all_and_each(call, rank)])
    cases = [[replace(case, inputs=changed) for changed in kind] for kind in kinds]
    codes = [rewrite(case.steps[0].code, lambda node: _other_literal(draw, node)) for _ in range(6)]
    cases.append([replace(case, steps=(replace(case.steps[0], code=code),)) for code in codes])
    return [[other for other in dict.fromkeys(kind) if other != case] for kind in cases]


@st.composite
def _combined_changes(draw: st.DrawFn, case: Case, step: int) -> Case:
    for _ in range(draw(integers(2, 3))):
        kinds = list(filter(None, draw(_single_changes(case, step))))
        case = pick(draw, pick(draw, kinds)) if kinds else case
    return case


def variations(seed: int, case: Case, step: int) -> Iterator[Case]:
    """Every single change, the kinds taking turns; then combinations."""
    yield from in_turns(*example(_single_changes(case, step), seed))
    yield from (example(_combined_changes(case, step), f"{seed}/{number}") for number in range(600))
