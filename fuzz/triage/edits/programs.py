"""Edits that drop or replace whole steps of a case."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any

import torch

from shapefuzz.oracles.execute.eager import Eager
from shapefuzz.oracles.facts.steps import StepFacts, facts_of, feeding
from shapefuzz.oracles.skips import Skipped
from shapefuzz.strategies.availability import generates_code
from shapefuzz.strategies.case.constructs import is_block
from shapefuzz.strategies.case.syntax import (
    has_function,
    is_arithmetic,
    names_in,
    op_name,
    operators_in,
    parse,
    renamed,
    rewrite,
)
from shapefuzz.strategies.generate.builder import dtype_name
from shapefuzz.strategies.generate.ops.table import PLAINEST_OPS
from shapefuzz.strategies.input_kinds.state import READS
from shapefuzz.strategies.model import (
    DTYPES,
    RAMP,
    Argument,
    Case,
    Input,
    Method,
    Scalar,
    State,
    Step,
    method_of,
    tensors_of,
)

_PLAINEST_HOLDERS = ("argument", "list")


def with_steps(case: Case, steps: Iterable[Step]) -> Case:
    """The case with these steps, less any whose operands are gone, and less the inputs that none uses."""
    defined, kept = {spec.name for spec in case.inputs}, []
    gone = {step.name for step in case.steps}
    for step in steps:
        if not (names_in(step.code) & gone) - defined:
            kept.append(step)
            defined.add(step.name)
    outputs = tuple(name for name in case.outputs if name in defined)
    if not outputs and kept and kept[-1].returnable:
        outputs = (kept[-1].name,)
    used = {*outputs, *(name for step in kept for name in names_in(step.code))}
    for spec in (spec for call in case.calls for spec in tensors_of(call[::-1])):
        if spec.name in used:
            used |= {spec.alias_of or "", spec.same_as or ""}
    calls = [tuple(spec for spec in call if spec.name in used) for call in case.calls]
    return replace(case, steps=tuple(kept), outputs=outputs).with_calls(calls)


def with_code(case: Case, step: Step, code: str) -> Case:
    return with_steps(case, (replace(step, code=code) if other is step else other for other in case.steps))


def only_what_feeds(case: Case, name: str, facts: StepFacts) -> Case:
    needed = feeding(case, facts, [name])
    outputs = (name,) if name in case.outputs else ()
    return with_steps(replace(case, outputs=outputs), (step for step in case.steps if step.name in needed))


def arithmetic_parts(case: Case, name: str | None) -> Iterator[Case]:
    """The case ending in each arithmetic expression inside the step, innermost first."""
    for step in (step for step in case.steps if step.name == name):
        is_plain = not (step.region or has_function(step.code) or is_block(step.code))
        for node in list(ast.walk(parse(step.code)))[:0:-1] if is_plain else ():
            whole = isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare | ast.Call)
            if whole and is_arithmetic(code := ast.unparse(node)) and operators_in(code):
                yield only_what_feeds(with_code(replace(case, outputs=(step.name,)), step, code), step.name, {})


def drop_history(case: Case) -> Iterator[Case]:
    count = len(case.history)
    for width in sorted({count, count // 2, count // 4, 1} - {0}, reverse=True):
        for start in range(0, count, width):
            yield replace(case, history=case.history[:start] + case.history[start + width :])
    for position, earlier in enumerate(case.history):
        alone = (replace(earlier, variants=(variant,)) for variant in earlier.variants if len(earlier.variants) > 1)
        for smaller in (*alone, *drop_steps(earlier)):
            if smaller.steps:
                yield replace(case, history=(*case.history[:position], smaller, *case.history[position + 1 :]))
    for dropped in case.earlier_traces:
        yield replace(case, earlier_traces=tuple(other for other in case.earlier_traces if other != dropped))
    if case.twin:
        yield replace(case, twin=None)
        yield from (replace(case, twin=twin) for twin in drop_steps(case.twin) if twin.steps)


def halve(case: Case, facts: StepFacts) -> Iterator[Case]:
    """Each half of the results that no step reads, with the steps that feed it."""
    read = {name for step in case.steps for name in names_in(step.code)}
    ends = [step.name for step in case.steps if step.name not in read]
    middle = len(ends) // 2
    for half in (ends[:middle], ends[middle:]) if middle else ():
        needed = feeding(case, facts, half)
        yield with_steps(case, (step for step in case.steps if step.name in needed))


def drop_steps(case: Case) -> Iterator[Case]:
    if len(case.steps) > 5:
        yield with_steps(case, case.steps[: len(case.steps) // 2])
    for dropped in reversed(case.steps):
        yield with_steps(case, (step for step in case.steps if step is not dropped))


def drop_outputs(case: Case) -> Iterator[Case]:
    for dropped in case.outputs if len(case.outputs) > 1 else ():
        yield replace(case, outputs=tuple(name for name in case.outputs if name != dropped))


def real_values(case: Case, count: int) -> list[dict[str, Any]]:
    """For each call, the values of the inputs and the first `count` steps. Empty if eager fails."""
    names = (*(spec.name for spec in case.inputs), *(step.name for step in case.steps[:count]))
    eager = Eager(replace(case, steps=case.steps[:count], outputs=names))
    try:
        runs = [eager.run(call)[1] for call in case.calls]
    except Skipped:
        return []
    return runs if all(runs) else []


def _as_input(name: str, real: Any, like: Iterable[Input]) -> Argument | None:
    if type(real) is int:
        return Scalar(name, real)
    if not isinstance(real, torch.Tensor) or real.is_nested or dtype_name(real) not in DTYPES:
        return None
    wrappers = next((spec.wrappers for spec in like if spec.wrappers), ()) if type(real) is not torch.Tensor else ()
    # Indices and masks have to keep their contents.
    keep = not wrappers and real.dtype in (torch.int64, torch.bool) and real.numel()
    values = tuple(int(value) for value in real.flatten()[:32].tolist()) if keep else RAMP
    dims = ("dynamic",) * real.dim()
    layout = tuple(real.shape), real.stride(), dims, int(real.storage_offset())
    return Input(name, *layout, dtype_name(real), values, real.requires_grad, wrappers=wrappers)


def fresh_name(case: Case) -> str:
    return f"c{max((int(spec.name[1:]) for spec in case.inputs if spec.name[0] == 'c'), default=0) + 1}"


def cut_step(case: Case, position: int) -> Iterator[Case]:
    """Put one of the step's own operands in its place, or else a new input like its result."""
    step, runs = case.steps[position], real_values(case, position + 1)
    if not runs:
        return
    others = [other for other in case.steps if other is not step]
    rest = replace(case, outputs=tuple(name for name in case.outputs if name != step.name))
    defined = {spec.name for spec in case.inputs} | {other.name for other in case.steps[:position]}
    for operand in sorted(names_in(step.code) & defined):
        if type(runs[0][operand]) is type(runs[0][step.name]):
            yield with_steps(rest, (replace(o, code=renamed(o.code, {step.name: operand})) for o in others))
    value = runs[0][step.name]
    parts = [f"{step.name}[{i}]" for i in range(len(value))] if isinstance(value, tuple | list) else [step.name]
    for part in parts:
        name = fresh_name(case)
        specs = [_as_input(name, eval(part, {}, run), tensors_of(case.inputs)) for run in runs]
        if all(specs):
            calls = [(*call, spec) for call, spec in zip(case.calls, specs, strict=True) if spec]
            steps = (replace(other, code=replacing(other.code, part, name)) for other in others)
            yield with_steps(rest.with_calls(calls), steps)


def cut_steps(case: Case) -> Iterator[Case]:
    for position in reversed(range(len(case.steps) - 1)):
        yield from cut_step(case, position)


def replacing(code: str, old: str, new: str) -> str:
    return rewrite(code, lambda node: parse(new) if ast.unparse(node) == old else None)


def plainer_ops(case: Case, name: str | None) -> Iterator[Case]:
    """The case with one of the plainest ops in the place of this step's."""
    earlier = case.steps[: case.steps_before(name)]
    defined = [
        *(spec.name for spec in tensors_of(case.inputs)),
        *(s.name for s in earlier if not is_arithmetic(s.code)),
    ]
    for step in (step for step in case.steps if step.name == name):
        op = op_name(step.code)
        operands = [operand for operand in defined if operand in names_in(step.code)][:2]
        plainest = list(PLAINEST_OPS)[: list(PLAINEST_OPS).index(op) if op in PLAINEST_OPS else None]
        if generates_code(case) and op not in PLAINEST_OPS and not facts_of(case)[step.name].aliases:
            operands, plainest = operands[:1], plainest[1:]  # A kernel that negates also shows what a copy would.
        for plainer in plainest:
            if plainer != "add_" or facts_of(case)[step.name].writes:
                yield from (with_code(case, step, PLAINEST_OPS[plainer].format(operand)) for operand in operands)


def use_plainest_op(case: Case) -> Iterator[Case]:
    for step in case.steps:
        yield from plainer_ops(case, step.name)


def _held_in(case: Case, state: State, holder: str) -> Case:
    old, new = (READS[kind].format(state.name) for kind in (state.holder, holder))

    def moved(spec: Argument) -> Argument:
        return replace(spec, holder=holder) if isinstance(spec, State) and spec.name == state.name else spec

    steps = tuple(replace(step, code=replacing(step.code, old, new)) for step in case.steps)
    return replace(case, steps=steps).with_calls([tuple(map(moved, call)) for call in case.calls])


def use_plainest_holder(case: Case) -> Iterator[Case]:
    """A fault in the guard on a value shows wherever that is kept, and is one finding for all those places."""
    for state in (spec for spec in case.inputs if isinstance(spec, State) and spec.holder != "random"):
        for holder in takewhile(state.holder.__ne__, _PLAINEST_HOLDERS):
            yield _held_in(case, state, holder)


def drop_settings(case: Case) -> Iterator[Case]:
    for step in case.steps:
        if step.region:
            yield with_steps(case, (replace(step, region=None) if other is step else other for other in case.steps))
    if case.backend != "eager" and any(method_of(variant) == Method.COMPILE for variant in case.variants):
        yield replace(case, backend="eager")
        yield replace(case, backend="aot_eager")
