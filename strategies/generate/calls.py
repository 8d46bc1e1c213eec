"""What surrounds a drawn program: the twin that warms the cache, and the calls of a compiled function."""

import ast
import math
from collections.abc import Set
from dataclasses import replace
from itertools import islice

from hypothesis import strategies as st

from shapefuzz.strategies.case.syntax import rewrite
from shapefuzz.strategies.draw import chance, integers, pick, pick_distinct, weighted
from shapefuzz.strategies.generate import extremes, probes
from shapefuzz.strategies.input_kinds.layout import LAYOUTS, laid_out, layouts, with_size
from shapefuzz.strategies.input_kinds.module import in_other_mode
from shapefuzz.strategies.model import Arguments, Case, Input, substitute, tensors_of

# The storage size is in the cache key too, so only a dtype of the same width puts the dtype to the test.
_SAME_WIDTH = {"float32": "int32", "int32": "float32", "float64": "int64", "bool": "uint8", "float16": "bfloat16"}
_DATA_CALLS = 5
_NEIGHBOURS = 80


@st.composite
def near_twins(draw: st.DrawFn, case: Case) -> Case:
    """The case with one stride, offset, dtype or argument changed."""
    twin = Case(case.inputs, case.steps, case.outputs)
    tensors = list(tensors_of(case.inputs))
    change = pick(draw, ("stride", "offset", "dtype", "argument")) if tensors else "argument"
    if change == "argument":
        step = pick(draw, case.steps)
        changed = replace(step, code=rewrite(step.code, lambda node: _lookalike(draw, node)))
        return replace(twin, steps=tuple(changed if other is step else other for other in case.steps))
    spec = pick(draw, tensors)
    if change == "stride":
        spec = laid_out(spec, draw(layouts(len(spec.sizes), tuple(LAYOUTS))))
    elif change == "offset":
        spec = replace(spec, offset=spec.offset + draw(integers(1, 3)))
    else:
        spec = replace(spec, dtype=_SAME_WIDTH.get(spec.dtype, "float64"), requires_grad=False)
    return replace(twin, inputs=substitute(case.inputs, spec))


def _lookalike(draw: st.DrawFn, node: ast.expr) -> ast.expr | None:
    """1, 1.0 and True hash alike, which is what a cache key can get wrong."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow | ast.LShift):
        return node  # The grammar has rules for exponents.
    value = node.value if isinstance(node, ast.Constant) else None
    if isinstance(value, int | float) and math.isfinite(value) and draw(chance(50)):
        return ast.Constant(pick(draw, (float(value), int(value), bool(value), int(value) + 1)))
    return None


@st.composite
def sharing(draw: st.DrawFn, call: Arguments) -> Arguments:
    """The call with one input made the same object as another, or laid over its storage."""
    tensors = list(tensors_of(call))
    pairs = [(a, b) for i, a in enumerate(tensors) for b in tensors[i + 1 :] if a.dtype == b.dtype]
    if not pairs:
        return call
    first, second = pick(draw, pairs)
    if first.sizes == second.sizes and (first.wrappers or draw(chance(35))):
        return substitute(call, replace(first, name=second.name, same_as=first.name))
    if first.wrappers or second.wrappers or first.requires_grad:
        return call
    start = pick(draw, (1, 0, 2, *first.strides[:1], 40))
    return substitute(call, _over(second, first, first.offset + start))


def _over(spec: Input, base: Input, offset: int) -> Input:
    return replace(spec, alias_of=base.name, offset=offset, view=None, values=base.values)


def _with_other_contents(draw: st.DrawFn, call: Arguments, free: Set[str]) -> Arguments:
    def changed(spec: Input) -> Input:
        return replace(spec, values=draw(extremes.contents(spec.dtype)))

    return tuple(changed(spec) if isinstance(spec, Input) and spec.name in free else spec for spec in call)


def _at_other_sizes(draw: st.DrawFn, call: Arguments) -> Arguments:
    """Equal sizes change together, so that the operands still suit each other."""
    sizes = [size for size in probes.free_sizes(call) if size > 1]
    return with_size(call, pick(draw, sizes[::-1]), pick(draw, (2, 3, 5, *extremes.LONG_SIZES))) if sizes else call


@st.composite
def with_later_calls(
    draw: st.DrawFn, case: Case, weights: dict[str, int], changes: tuple[int, int], free: Set[str]
) -> Case:
    """Add calls for a number of `changes` of sizes, layouts, data, aliasing or training mode.

    `free` inputs may hold any data.
    """
    calls = [case.inputs]
    # A static compile starts over at other sizes, and that costs as much as another case.
    resizes = not case.variants[0].endswith(".static")
    for _ in range(draw(integers(*changes))):
        match draw(weighted(weights)):
            case "grow":
                calls.append(probes.grown(case.inputs, 12 * len(calls)))
            case "neighbour" if case.inputs:
                calls.append(pick(draw, list(islice(probes.single_changes(case.inputs), _NEIGHBOURS))))
            case "data":
                # These need no new graph, so several cost no more than one.
                others = [*probes.with_other_data(case.inputs)]
                calls += pick_distinct(draw, others, min(len(others), _DATA_CALLS))
            case "mode" if case.modules:
                calls.append(in_other_mode(pick(draw, list(case.modules.values())), case.inputs))
            case "share":
                calls.insert(0 if draw(chance(30)) else len(calls), draw(sharing(case.inputs)))
            case "resize" if resizes:
                calls.append(_with_other_contents(draw, _at_other_sizes(draw, case.inputs), free))
            case "contents" | "resize":
                calls.append(_with_other_contents(draw, case.inputs, free))
    return case.with_calls([call for call in dict.fromkeys(calls) if probes.is_modest(call, case.inputs)])
