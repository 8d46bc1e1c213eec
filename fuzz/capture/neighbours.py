"""The neighbours of a case: each differs from it in one way, which its label names. Eager may refuse some."""

import ast
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from shapefuzz.capture.calls import other_calls, sister_calls
from shapefuzz.strategies.availability import missing_for
from shapefuzz.strategies.case.syntax import is_arithmetic, nodes_in, op_name, parse, renamed
from shapefuzz.strategies.cells.building import case_of
from shapefuzz.strategies.cells.cell import INDUCTOR, TRACED, Cell
from shapefuzz.strategies.cells.inputs import edge_values, in_dtype
from shapefuzz.strategies.draw import in_turns
from shapefuzz.strategies.generate.listings.calls import with_dtype
from shapefuzz.strategies.generate.listings.forms import BACKWARD, FUNCTION
from shapefuzz.strategies.generate.listings.listing import ERROR, LISTED
from shapefuzz.strategies.generate.ops.opinfo import LISTINGS
from shapefuzz.strategies.generate.profiles import Scope
from shapefuzz.strategies.input_kinds.layout import LAYOUTS, contiguous, laid_out, layouts_named, without_dim
from shapefuzz.strategies.input_kinds.subclass import FAMILIES, PLACEMENTS, wrapper_with
from shapefuzz.strategies.model import (
    DTYPES,
    IMAGINARY,
    RAMP,
    Case,
    Input,
    Scalar,
    Step,
    needs_gradients,
    path_of,
    substitute,
    tensors_of,
)
from shapefuzz.triage.edits.expressions import replacing_node
from shapefuzz.triage.edits.inputs import changing, resizing
from shapefuzz.triage.edits.programs import with_code

Neighbour = tuple[str, Case]

_SIZES = (1, 0, 2, 17, 67)
_VARIANTS = (
    "inductor.static", "compile.dynamic", "export.decomposed", "proxy.symbolic", "inductor.dynamic", "cached.warm",
    "compile.static", "export.nonstrict", "export.strict", "export.ranged", "inductor.decomposed", "compile.marked",
    "export.saved", "fake.static", "compile.overwritten", "inductor.overwritten", "ranks.local", "aoti.dynamic",
)  # fmt: skip
_BEFORE = (
    "{}.clone()",
    "{}.neg()",
    "{}.flip([0])",
    "{}[1:]",
    "{}.transpose(0, -1)",
    "{}.mul_(2)",
    "torch.cat([{0}, {0}])",
)
_AFTER = ("{}.sum()", "{}.add_(1)", "{}.to(torch.float64)", "{}.flatten()", "{}.gt(0)", "{}.amax(-1)", "{}.numel()")


def _data_dtype(case: Case) -> str:
    """Other dtypes are those of indices and masks."""
    return next((spec.dtype for spec in tensors_of(case.inputs)), "float32")


def _cast(old: str, new: str, spec: Input) -> Input:
    if spec.dtype != old:
        return spec
    is_inexact = "float" in new or "complex" in new
    values = spec.values if is_inexact else in_dtype([v if math.isfinite(v) else 1 for v in spec.values], new)
    gradients = spec.requires_grad and "float" in new
    return replace(spec, dtype=new, values=values, requires_grad=gradients, imaginary=spec.imaginary or IMAGINARY)


def _other_dtypes(old: str) -> list[str]:
    """The kinds of dtype take turns, and its own kind is first."""
    kinds = [[dtype for dtype in DTYPES if kind in dtype] for kind in ("float", "int", "bool", "complex")]
    others = ([dtype for dtype in kind if dtype != old] for kind in sorted(kinds, key=lambda kind: old not in kind))
    return list(in_turns(*others))


def _dtypes(case: Case) -> Iterator[Neighbour]:
    old = _data_dtype(case)
    for new in _other_dtypes(old):
        steps = tuple(replace(step, code=with_dtype(step.code, old, new)) for step in case.steps)
        yield new, replace(changing(case, partial(_cast, old, new)), steps=steps)
    for spec in list(tensors_of(case.inputs))[1:]:
        for new in ("float64", "float16", "int64", "int32", "uint8", "bool"):
            yield f"{spec.name} in {new}", changing(case, partial(_cast, spec.dtype, new), spec.name)


def _laid_out(name: str, spec: Input) -> Input:
    return spec if spec.alias_of else laid_out(spec, layouts_named(name, len(spec.sizes))[-1])


def _layouts(case: Case) -> Iterator[Neighbour]:
    for only in (None, *(spec.name for spec in tensors_of(case.inputs))):
        for name in LAYOUTS:
            yield f"{only or 'inputs'} {name}", changing(case, partial(_laid_out, name), only)


def _with_leading_dim(spec: Input) -> Input:
    sizes = (2, *spec.sizes)
    return replace(spec, sizes=sizes, strides=contiguous(sizes), dims=(*(spec.dims[:1] or ["static"]), *spec.dims))


def _sizes(case: Case) -> Iterator[Neighbour]:
    for only in (None, *(spec.name for spec in tensors_of(case.inputs))):
        yield f"{only or 'inputs'} with a dim more", changing(case, _with_leading_dim, only)
        yield f"{only or 'inputs'} with a dim less", changing(case, lambda s: without_dim(s, 0) if s.sizes else s, only)
        yield f"{only or 'inputs'} 0-d", changing(case, partial(replace, sizes=(), strides=(), dims=()), only)
        for new in _SIZES if only is None else ():
            for old in sorted({size for spec in tensors_of(case.inputs) for size in spec.sizes}):
                yield f"size {new} for {old}", changing(case, partial(resizing, old, new))


def _with_values(dtype: str, values: tuple[float, ...], spec: Input) -> Input:
    turn = int(spec.name[1:]) % len(values)
    return replace(spec, values=values[turn:] + values[:turn]) if spec.dtype == dtype else spec


def _values(case: Case) -> Iterator[Neighbour]:
    dtype = _data_dtype(case)
    has_gradients = needs_gradients(case.inputs)
    yield (
        "no gradients" if has_gradients else "gradients",
        changing(case, lambda spec: replace(spec, requires_grad=not has_gradients and "float" in spec.dtype)),
    )
    for values in (in_dtype(RAMP, dtype), *edge_values(dtype)):
        label = f"values {', '.join(f'{value:g}' for value in values[:6])}, ..."
        yield label, changing(case, partial(_with_values, dtype, values))


def _ints(case: Case) -> Iterator[Neighbour]:
    for factor, term in ((1, 1), (-1, 0), (1, -1), (2, 3)):
        for spec in (spec for spec in case.inputs if isinstance(spec, Scalar)):
            other = replace(spec, value=factor * spec.value + term)
            yield f"{spec.name} = {other.value}", replace(case, inputs=substitute(case.inputs, other))
        for step in case.steps:
            for node in nodes_in(step.code):
                if isinstance(node, ast.Constant) and type(node.value) is int:
                    number = factor * node.value + term
                    code = replacing_node(step.code, node, parse(str(number)))
                    yield f"{number} for {node.value} in {op_name(step.code)}", with_code(case, step, code)


def _subclasses(case: Case, scope: Scope) -> Iterator[Neighbour]:
    yield "plain tensors", changing(case, partial(replace, wrappers=()))
    for family in FAMILIES if scope.families is None else scope.families:
        for placement in PLACEMENTS[:4] if family == "dtensor" else [""]:
            wrapped = partial(replace, wrappers=(wrapper_with(family, placement=placement),), view=None)
            only = next((spec.name for spec in tensors_of(case.inputs)), None) if family == "jagged" else None
            yield f"{family} {placement}".strip(), changing(case, wrapped, only)


def _paths(case: Case, scope: Scope) -> Iterator[Neighbour]:
    dynamic = changing(case, lambda spec: replace(spec, dims=("dynamic",) * len(spec.dims)))
    for variant in _VARIANTS:
        if path_of(variant) in scope.paths and not missing_for(variant):
            is_static = variant.endswith((".static", ".overwritten"))
            backend = scope.backend or Case.backend
            yield variant, replace(case if is_static else dynamic, variants=(variant,), backend=backend)


def _steps(case: Case) -> Iterator[Neighbour]:
    first, last = next(tensors_of(case.inputs), None), next(iter(case.outputs[-1:]), None)
    name = f"u{len(case.steps)}"
    for before, after in zip(_BEFORE, _AFTER, strict=True):
        if first:
            steps = tuple(replace(step, code=renamed(step.code, {first.name: name})) for step in case.steps)
            yield (
                f"after {before.format(first.name)}",
                replace(case, steps=(Step(name, before.format(first.name)), *steps)),
            )
        if last:
            step = Step(name, after.format(last))
            yield f"then {step.code}", replace(case, steps=(*case.steps, step), outputs=(name,))


def _samples(case: Case) -> Iterator[Neighbour]:
    """torch's own calls of the same ops, which have their other arguments and overloads."""
    ops = [op_name(step.code).removesuffix("_") for step in reversed(case.steps) if not is_arithmetic(step.code)]
    listings = [row for op in dict.fromkeys(ops) for row in LISTINGS.values() if row.op == op and row.group in LISTED]
    form = BACKWARD if needs_gradients(case.inputs) else FUNCTION
    target = INDUCTOR if case.variants[0].endswith(".static") else "compile" if form == BACKWARD else TRACED

    def of(name: str) -> Iterator[Neighbour]:
        listing = LISTINGS[name]
        dtype = _data_dtype(case) if _data_dtype(case) in listing.dtypes else listing.base
        for kind, samples in listing.samples.items():
            for inputs in (f"{kind} {position}" for position in range(len(samples) * (kind != ERROR))):
                built = case_of(Cell(name, dtype, form, inputs, target), listing, plain=True)
                if isinstance(built, Case):
                    yield f"{inputs} of {name}", replace(built, variants=case.variants, backend=case.backend)

    return in_turns(*(of(listing.name) for listing in listings))


def neighbours_of(case: Case, scope: Scope) -> Iterator[Neighbour]:
    """The kinds take turns. Dtypes and forms of call take two each, since those are what a fix most often misses."""
    dtypes, calls = _dtypes(case), other_calls(case)
    plain: tuple[Callable[[Case], Iterator[Neighbour]], ...] = (
        _values, _sizes, _layouts, _ints, sister_calls, _steps, _samples
    )  # fmt: skip
    kinds = dtypes, calls, _paths(case, scope), dtypes, calls, *(kind(case) for kind in plain), _subclasses(case, scope)
    seen = {case}
    for label, other in in_turns(*kinds):
        if other not in seen:
            seen.add(other)
            yield label, other
