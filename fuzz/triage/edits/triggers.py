"""Taking one trait out of a case. A trait is a trigger of a bug if the bug goes with it."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from shapefuzz.oracles.traits import AFTER, ARGUMENT, CLASS_HAS, NESTS, OF_INPUTS, USES
from shapefuzz.strategies.case.source import REGIONS
from shapefuzz.strategies.case.syntax import is_operation, op_in, parse, rewrite
from shapefuzz.strategies.input_kinds.layout import contiguous, resized
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.strategies.model import RAMP, Case, Input, Setting, tensors_of
from shapefuzz.triage.edits.blocks import without_construct
from shapefuzz.triage.edits.expressions import abstract_arithmetic, simplify_step
from shapefuzz.triage.edits.inputs import Change, changing, with_plain_trait
from shapefuzz.triage.edits.programs import cut_step, with_code, with_steps

_POSITIVE = (1, 2, 3, 5, 4, 7, 6)


def _contiguous(spec: Input) -> Input:
    return replace(spec, strides=contiguous(spec.sizes), view=None if spec.view == "transpose" else spec.view)


_WITHOUT: dict[str, Change] = {
    "empty": lambda spec: resized(spec, [size or 2 for size in spec.sizes]),
    "0-d": lambda spec: replace(spec, sizes=(2,), strides=(1,), dims=("static",)),
    "size 1": lambda spec: resized(spec, [2 if size == 1 else size for size in spec.sizes]),
    "non-contiguous": _contiguous,
    "expanded": _contiguous,
    "offset": lambda spec: replace(spec, offset=0),
    "view": lambda spec: replace(spec, view=None),
    "dynamic": lambda spec: replace(spec, dims=("static",) * len(spec.dims)),
    "unbacked": lambda spec: replace(spec, dims=tuple("dynamic" if d == "unbacked" else d for d in spec.dims)),
    "gradient": lambda spec: replace(spec, requires_grad=False),
    "overlap": lambda spec: replace(spec, alias_of=None),
    "duplicate": lambda spec: replace(spec, same_as=None),
    "nested": lambda spec: replace(spec, wrappers=spec.wrappers[-1:]),
    "wrapper": lambda spec: replace(spec, wrappers=()),
    "8-bit": lambda spec: replace(spec, dtype="int32"),
    "NaN or inf": lambda spec: replace(spec, values=RAMP),
}


def _where(has_trait: Callable[[Input], object], change: Change) -> Change:
    return lambda spec: change(spec) if has_trait(spec) else spec


def at_small_positive_values(case: Case) -> Case:
    """Integers stay as they are, since they may be indices."""
    return changing(case, _where(lambda spec: "int" not in spec.dtype, partial(replace, values=_POSITIVE)))


def inputs_without(case: Case, trait: str) -> Iterator[Case]:
    """The case with other inputs, if they are what has the trait."""
    if trait in _WITHOUT:
        yield changing(case, _where(OF_INPUTS[trait], _WITHOUT[trait]))
    if trait in ("complex", "bool", "integer", "half"):
        # Dtypes that differ go on differing where they can, since that may be all that matters.
        is_mixed = len({spec.dtype for spec in tensors_of(case.inputs)}) > 1
        for floats in ("float64", "float32")[not is_mixed :]:
            yield changing(case, _where(OF_INPUTS[trait], partial(replace, dtype=floats)))
    elif trait == "NaN or inf":  # The program may make them of zeros or negative numbers.
        yield at_small_positive_values(case)
    elif trait == "mixed dtypes":
        for dtype in dict.fromkeys(spec.dtype for spec in tensors_of(case.inputs)):
            yield changing(case, partial(replace, dtype=dtype))
    elif trait in FAMILIES:
        yield changing(case, lambda s: replace(s, wrappers=tuple(w for w in s.wrappers if w.family != trait)))
    elif trait.startswith(CLASS_HAS):
        yield changing(case, partial(with_plain_trait, "generated", trait.removeprefix(CLASS_HAS)))
    elif trait.startswith("under "):
        calls = [tuple(replace(s, setting="default") if isinstance(s, Setting) else s for s in c) for c in case.calls]
        yield case.with_calls(calls)


def _not_negative(node: ast.expr) -> ast.expr | None:
    match node:
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number))):
            return ast.Constant(number - 1)
    return None


def _whole_number(node: ast.expr) -> ast.expr | None:
    return ast.Constant(3) if isinstance(node, ast.Constant) and type(node.value) is float else None


def _positive_divisor(node: ast.expr) -> ast.expr | None:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv | ast.Mod):
        return ast.BinOp(parse(rewrite(ast.unparse(node.left), _positive_divisor)), node.op, ast.Constant(3))
    return None


def _rewritten(case: Case, change: Callable[[ast.expr], ast.expr | None]) -> Case:
    return with_steps(case, (replace(step, code=rewrite(step.code, change)) for step in case.steps))


def _without_operator(case: Case, name: str) -> Case:
    """Each use gives way to a sum of its operands, so that they stay in the program."""

    def summed(node: ast.expr) -> ast.expr | None:
        if not is_operation(node) or op_in(case, ast.unparse(node)) != name:
            return None
        operands = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
        terms = [rewrite(ast.unparse(child), summed) for child in operands if isinstance(child, ast.expr)]
        return parse(" + ".join(f"({term})" for term in terms))

    return _rewritten(case, summed)


def without(case: Case, trait: str, step: str | None, writers: set[str]) -> Iterator[Case]:
    """Cases that may lack the trait, and are otherwise as like this one as can be. Eager may reject them.

    `step` is the one that diverges, and `writers` are those that write to a tensor.
    """
    yield from inputs_without(case, trait)
    if trait in REGIONS:
        yield with_steps(case, (replace(s, region=None) if s.region == trait else s for s in case.steps))
    elif trait == "history":
        yield replace(case, history=())
    elif trait == "later call":
        yield case.with_calls([case.calls[-1]])
    elif trait == "mutation":
        yield with_steps(case, (other for other in case.steps if other.name not in writers))
    elif trait == "negative divisor":
        yield _rewritten(case, _positive_divisor)
    elif trait == "float literal":
        yield _rewritten(case, _whole_number)
    elif trait.startswith(USES):
        yield _without_operator(case, trait.removeprefix(USES))
        yield from without_construct(case, trait.removeprefix(USES))
    elif trait.startswith(NESTS):
        yield from abstract_arithmetic(case)
    for position, other in enumerate(case.steps):
        if trait == AFTER + op_in(case, other.code) and other.name != step:
            yield from reversed(list(cut_step(case, position)))
        elif trait.startswith(ARGUMENT) and other.name == step:
            yield from [with_code(case, other, rewrite(other.code, _not_negative))] * trait.endswith("<0")
            yield from simplify_step(case, position)
