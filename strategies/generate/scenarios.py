"""What changes around a program: Python state and settings between calls, and between traces that share a cache."""

import ast
from dataclasses import replace
from typing import Any

from hypothesis import strategies as st

from shapefuzz.strategies.case.constructs import is_block
from shapefuzz.strategies.case.syntax import (
    has_function,
    is_arithmetic,
    names_in,
    nodes_in,
    operators_in,
    parse,
    rewrite,
)
from shapefuzz.strategies.draw import chance, integers, pick, pick_distinct
from shapefuzz.strategies.generate.joining import runs_in_eager
from shapefuzz.strategies.input_kinds.state import READS
from shapefuzz.strategies.model import (
    SETTINGS,
    SHAPE_ENV_SETTINGS,
    Case,
    Setting,
    State,
    Step,
    substitute,
    tensors_of,
)  # fmt: skip

# Steps that read a piece of state, and the values that it takes. Some are equal but differ in type or sign.
_USES: dict[str, tuple[Any, ...]] = {
    "{x}.mul({state})": (2.0, 2, 0.5, 1, 1.0, True, 0, 0.0, -3),
    "{x}.add({state})": (1.5, 2.5, 1, True, -1, 16777217),
    # Floats alone, so that Dynamo makes them dynamic and then reuses that graph.
    "{x}.clamp(-{state}, {state})": (1.0, 2.5, 4.0, 0.5),
    "F.leaky_relu({x}, {state})": (0.25, 0.5, 2.0, 1.5),
    "{x}.add({x}, alpha={state})": (0.5, 1.5, 3.0, -2.0),
    "{x}.copysign({state})": (0.0, -0.0, -1.0, 2),
    "{x}.neg() if {state} else {x}.clone()": (True, False, None, "", "on", 0, 1.5, [], [0]),
    "{x}.add(1) if {state} == 'add' else {x}.mul(3)": ("add", "mul", None),
    "{x}.add(1) if {state} > 0.5 else {x}.mul(3)": (0.25, 0.75, 0.5, 1),
    "{x}.new_ones({state})": ([2], [2, 3], (2,), [], [3]),
    "{x}.add({state}[-1])": ([1], [1, 2], (3, 4.5), [True]),
    "{x}.add({state}['k'])": ({"k": 1}, {"k": 2.5}, {"j": 0, "k": 3}),
    "{x}.mul(2).div(3, rounding_mode={state})": (None, "floor", "trunc"),
}
_LATER_VALUES = 3


def _like(value: Any) -> tuple[Any, ...]:
    if isinstance(value, bool):
        return value, not value
    if isinstance(value, float):
        return value, value + 1, 0, value / 2, -value
    return (value, value + 1, float(value), 0, -value) if isinstance(value, int) else (value,)


def _reading_a_literal(draw: st.DrawFn, case: Case, read: str) -> tuple[Case, tuple[Any, ...]] | None:
    """The case with one literal of one step read from state, and the values to try for it."""
    steps = [step for step in case.steps if not has_function(step.code) and not operators_in(step.code) & {"**", "<<"}]
    steps = [step for step in steps if not is_block(step.code)]
    nodes = [(step, node) for step in steps for node in nodes_in(step.code) if isinstance(node, ast.Constant)]
    literals = [(step, node) for step, node in nodes if isinstance(node.value, int | float) and abs(node.value) < 1e9]
    if not literals:
        return None
    step, chosen = pick(draw, literals)

    def from_state(node: ast.expr) -> ast.expr | None:
        return parse(read) if isinstance(node, ast.Constant) and node.col_offset == chosen.col_offset else None

    changed = replace(step, code=rewrite(step.code, from_state))
    return replace(case, steps=tuple(changed if s is step else s for s in case.steps)), _like(chosen.value)


def _with_step(case: Case, code: str) -> Case:
    step = Step(f"w{len(case.steps)}", ast.unparse(parse(code)))
    return replace(case, steps=(*case.steps, step), outputs=(*case.outputs, step.name))


def _with_state(draw: st.DrawFn, case: Case) -> Case:
    holder, name = pick(draw, list(READS)), f"s{len(case.inputs)}"
    read = READS[holder].format(name)
    lifted = _reading_a_literal(draw, case, read) if holder != "random" and draw(chance(40)) else None
    if lifted:
        changed, values = lifted
    else:
        last = case.steps[-1]
        subject = last.name if last.returnable and not is_arithmetic(last.code) else next(tensors_of(case.inputs)).name
        use = "{x}.mul({state})" if holder == "random" else pick(draw, list(_USES))
        changed, values = _with_step(case, use.format(x=subject, state=read)), tuple(pick_distinct(draw, _USES[use]))
    if holder == "list" and draw(chance(50)):
        changed = _with_step(changed, f"{name}.append({pick(draw, ('1', f'{name}[0]'))})")
    states = [State(name, holder, repr(value)) for value in values[: 1 + _LATER_VALUES]]
    calls = [(*call, states[0]) for call in case.calls]
    changed = changed.with_calls(calls)
    if not runs_in_eager(changed, calls[0]):
        return case
    later = [call for state in states[1:] if runs_in_eager(changed, call := substitute(calls[0], state))]
    return changed.with_calls(list(dict.fromkeys([*calls, *later])))


def _with_settings(draw: st.DrawFn, case: Case) -> Case:
    name = f"g{len(case.inputs)}"
    order = pick_distinct(draw, ["default", *pick_distinct(draw, SETTINGS[1:], 2)])
    calls = [(*call, Setting(name, order[0])) for call in case.calls]
    return case.with_calls([*calls, *((*case.inputs, Setting(name, setting)) for setting in order[1:])])


@st.composite
def as_scenario(draw: st.DrawFn, case: Case) -> Case:
    """The case with further calls, each of which changes one thing: Python state that it reads, or a setting."""
    if not any(spec.name in names_in(step.code) for spec in tensors_of(case.inputs) for step in case.steps):
        return case
    case = case.with_calls(list(case.calls[:3]))
    return _with_state(draw, case) if draw(chance(65)) else _with_settings(draw, case)


@st.composite
def with_earlier_traces(draw: st.DrawFn, case: Case) -> Case:
    """The first trace fills the cache, so it gets the most settings that differ from the defaults."""
    first = tuple(name for name in SETTINGS[1:] if draw(chance(50)))
    others = pick_distinct(draw, (*SETTINGS, *SHAPE_ENV_SETTINGS), draw(integers(0, 2)))
    return replace(case, earlier_traces=(first, *((name,) for name in others)))
