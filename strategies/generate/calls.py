"""What surrounds a drawn program: the twin that warms the cache, and the calls of a compiled function."""

import ast
import math
from dataclasses import replace
from random import Random

from shapefuzz.strategies.case.syntax import rewrite
from shapefuzz.strategies.draw import chance, weighted
from shapefuzz.strategies.generate import probes
from shapefuzz.strategies.input_kinds.layout import LAYOUTS, laid_out
from shapefuzz.strategies.model import Arguments, Case, Input, substitute, tensors_of

# The storage size is in the cache key too, so only a dtype of the same width puts the dtype to the test.
_SAME_WIDTH = {"float32": "int32", "int32": "float32", "float64": "int64", "bool": "uint8", "float16": "bfloat16"}
_DATA_CALLS = 5


def near_twin(rng: Random, case: Case) -> Case:
    """The case with one stride, offset, dtype or argument changed."""
    twin = Case(case.inputs, case.steps, case.outputs)
    tensors = list(tensors_of(case.inputs))
    change = rng.choice(("stride", "offset", "dtype", "argument")) if tensors else "argument"
    if change == "argument":
        step = rng.choice(case.steps)
        changed = replace(step, code=rewrite(step.code, lambda node: _lookalike(rng, node)))
        return replace(twin, steps=tuple(changed if other is step else other for other in case.steps))
    spec = rng.choice(tensors)
    if change == "stride":
        spec = laid_out(rng, spec, rng.choice(list(LAYOUTS)))
    elif change == "offset":
        spec = replace(spec, offset=spec.offset + rng.randint(1, 3))
    else:
        spec = replace(spec, dtype=_SAME_WIDTH.get(spec.dtype, "float64"), requires_grad=False)
    return replace(twin, inputs=substitute(case.inputs, spec))


def _lookalike(rng: Random, node: ast.expr) -> ast.expr | None:
    """1, 1.0 and True hash alike, which is what a cache key can get wrong."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow | ast.LShift):
        return node  # The grammar has rules for exponents.
    value = node.value if isinstance(node, ast.Constant) else None
    if isinstance(value, int | float) and math.isfinite(value) and chance(rng, 50):
        return ast.Constant(rng.choice((float(value), int(value), bool(value), int(value) + 1)))
    return None


def shared(rng: Random, call: Arguments) -> Arguments:
    """The call with one input made the same object as another, or laid over its storage."""
    tensors = list(tensors_of(call))
    pairs = [(a, b) for i, a in enumerate(tensors) for b in tensors[i + 1 :] if a.dtype == b.dtype]
    if not pairs:
        return call
    first, second = rng.choice(pairs)
    if first.sizes == second.sizes and (first.wrappers or chance(rng, 35)):
        return substitute(call, replace(first, name=second.name, same_as=first.name))
    if first.wrappers or second.wrappers or first.requires_grad:
        return call
    start = rng.choice((1, 0, 2, *first.strides[:1], 40))
    return substitute(call, _over(second, first, first.offset + start))


def _over(spec: Input, base: Input, offset: int) -> Input:
    return replace(spec, alias_of=base.name, offset=offset, view=None, values=base.values)


def with_later_calls(rng: Random, case: Case, weights: dict[str, int]) -> Case:
    """Add calls for one to three changes of sizes, layouts, data or aliasing."""
    calls = [case.inputs]
    for _ in range(rng.randint(1, 3)):
        match weighted(rng, weights):
            case "grow":
                calls.append(probes.grown(case.inputs, 12 * len(calls)))
            case "neighbour" if case.inputs:
                calls.append(probes.neighbour(rng, case.inputs))
            case "data":
                # These need no new graph, so several cost no more than one.
                others = [*probes.with_other_data(case.inputs)]
                calls += rng.sample(others, min(len(others), _DATA_CALLS))
            case "share":
                calls.insert(0 if chance(rng, 30) else len(calls), shared(rng, case.inputs))
    return case.with_calls([call for call in dict.fromkeys(calls) if probes.is_modest(call, case.inputs)])
