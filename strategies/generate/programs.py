"""The strategy for the cases of a profile: drawn afresh, or as mutants of other cases."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from hypothesis import strategies as st

from shapefuzz.strategies.case.syntax import PYTHON, ancestors, callees_in, has_function, op_name
from shapefuzz.strategies.draw import chance, integers, pick, pick_distinct, weighted
from shapefuzz.strategies.generate.builder import CaseBuilder, Style
from shapefuzz.strategies.generate.calls import near_twins, with_later_calls
from shapefuzz.strategies.generate.joining import side_by_side
from shapefuzz.strategies.generate.listings.listing import LISTED
from shapefuzz.strategies.generate.mutation import graft
from shapefuzz.strategies.generate.ops.operands import Operands
from shapefuzz.strategies.generate.ops.samples import takes_sizes
from shapefuzz.strategies.generate.profiles import (
    COMPILE_VARIANTS,
    FAMILY_STEPS,
    ONLY_ON,
    PROFILES,
    STARTING_WITH_A_LISTED_OP,
    Profile,
    Scope,
)
from shapefuzz.strategies.generate.scenarios import as_scenario, with_earlier_traces
from shapefuzz.strategies.generate.steps import StepBuilder, Weights
from shapefuzz.strategies.generate.styles import draw_style
from shapefuzz.strategies.input_kinds.subclass import FAMILIES, wrappers
from shapefuzz.strategies.model import Case, Step, Wrapper, compiles, path_of

_GROUPS_OF_CALLEES = {
    "nested_tensor_from_jagged": "jagged", "graph_break": "graph_break", "grad_at_graph_break": "graph_break",
    "with_hook": "graph_break", "with_gain": "member_writes",
}  # fmt: skip


@dataclass(frozen=True)
class Hints:
    """How a campaign steers one draw.

    `without` holds the groups of steps that this batch leaves out, so that the others meet more often. With
    `parents`, the case is a mutant of the first, spliced with the others.
    `family` and `variants` are used where the profile and the scope allow them.
    """

    without: frozenset[str] = frozenset()
    parents: Sequence[Case] = ()
    family: str | None = None
    variants: tuple[str, ...] = ()
    gradients: bool = False  # The inputs need them, if the profile's ever do.


def _add_first_inputs(step_builder: StepBuilder, profile_name: str, family: str | None) -> None:
    builder, draw, style = step_builder.builder, step_builder.draw, step_builder.builder.style
    if profile_name == "arithmetic":
        builder.add_input([draw(integers(2, 24)) for _ in range(draw(integers(1, 2)))], "float32")
        if draw(chance(50)):
            builder.add_scalar(draw(integers(-9, 12)))
        return
    sizes = draw(style.shapes(pick(draw, (2, 2, 3)) if family in ("dtensor", "jagged") else None))
    only_float32 = profile_name == "aliasing" or (style.gradients and not style.extremes)
    dtype = "float32" if only_float32 else draw(style.dtypes(floats=style.gradients))
    first = builder.add_input(sizes, dtype)
    if profile_name == "aliasing":
        second = builder.add_input(sizes if draw(chance(75)) else draw(style.shapes()), dtype)
        if "mutate" in step_builder.groups:
            written, read = pick_distinct(draw, [first, second])
            builder.add_step(f"{written.code}.add_(10)")
            builder.values[:] = [written, read]
    elif family == "jagged" and not first.real.is_nested and "jagged" in step_builder.groups:
        builder.add_step(Operands(builder, step_builder.groups["jagged"][0].template).fill())
    elif profile_name == "positions" and "positions" in step_builder.groups:
        step_builder.add_op("positions")
    elif draw(chance(PROFILES[profile_name].inputs.scalar)):
        builder.add_scalar(draw(integers(-2, 6)))


def _add_listed_op(step_builder: StepBuilder, length: int) -> None:
    builder, draw = step_builder.builder, step_builder.draw
    ops = [op for group in LISTED if group in step_builder.weights for op in step_builder.groups[group]]
    with_sizes = [op for op in ops if takes_sizes(op.name)] if builder.style.computed_sizes else []
    op = pick(draw, (with_sizes if draw(chance(75 if with_sizes else 0)) else ops) or step_builder.groups["opinfo"])
    if length > 1 and draw(chance(70)):
        step_builder.insist(step_builder.add)
    builder.focus = next(reversed(builder.tensors), None) if builder.style.computed_sizes else None
    builder.attempt(lambda: step_builder.write(op))
    builder.focus = None


def _can_hold(weights: Weights, step: Step) -> bool:
    """Regions, functions and steps that make a subclass work on the paths of some profiles only."""
    needs = {
        step.region,
        "python" if op_name(step.code) == PYTHON else "vmap" if has_function(step.code) else None,
        *map(_GROUPS_OF_CALLEES.get, callees_in(step.code)),
    }
    return all(weights.get(group) for group in needs if group)


def _start(step_builder: StepBuilder, profile_name: str, family: str | None, length: int) -> None:
    builder = step_builder.builder
    if profile_name == "invalid":
        step_builder.add_refused()
    if profile_name in STARTING_WITH_A_LISTED_OP and not builder.steps:
        _add_listed_op(step_builder, length)
    if not builder.inputs and not step_builder.insist(lambda: _add_first_inputs(step_builder, profile_name, family)):
        builder.style = Style()
        builder.add_input([2, 3], "float32")


def _draw_family(draw: st.DrawFn, profile_name: str, scope: Scope) -> str | None:
    if weights := scope.family_weights(PROFILES[profile_name]):
        return draw(weighted(weights))
    parameters = scope.families is None or "parameter" in scope.families
    return "parameter" if profile_name == "aliasing" and parameters and draw(chance(15)) else None


def _step_weights(profile: Profile, wrapper: Wrapper | None, variants: Sequence[str]) -> Weights:
    weights = dict(profile.steps)
    if wrapper:
        choices = FAMILIES[wrapper.family].traits
        for name in (wrapper.family, *(trait for trait, value in wrapper.traits if value != choices[trait][0])):
            if own := FAMILY_STEPS.get(name):
                weights |= dict.fromkeys(own, max(1, sum(profile.steps.values()) // (2 * len(own))))
    for group, able in ONLY_ON.items():
        if not all(path_of(variant) in able or variant in able for variant in variants):
            weights.pop(group, None)
    return weights


@st.composite
def cases_of(
    draw: st.DrawFn,
    profile_name: str,
    scope: Scope | None = None,
    hints: Hints | None = None,
    lengths: Sequence[int] = (),
    announce: Callable[[Case], None] | None = None,
) -> Case:
    """`lengths` are the numbers of steps to aim for, if not the profile's own."""
    scope, profile, hints = scope or Scope(), PROFILES[profile_name], hints or Hints()
    lengths = lengths or profile.lengths
    first = _draw_program(draw, profile_name, scope, hints, lengths, announce)
    if profile.programs == 1 or hints.parents:
        return first
    alike = replace(hints, variants=first.variants)
    others = [_draw_program(draw, profile_name, scope, alike, lengths, announce) for _ in range(profile.programs - 1)]
    return side_by_side([first, *others])


def _draw_program(
    draw: st.DrawFn,
    profile_name: str,
    scope: Scope,
    hints: Hints,
    lengths: Sequence[int],
    announce: Callable[[Case], None] | None,
) -> Case:
    profile = PROFILES[profile_name]
    family = hints.family or _draw_family(draw, profile_name, scope)
    wrapper = draw(wrappers(family)) if family else None
    only_compiled = family and FAMILIES[family].only_compiled and profile.compiles
    tables = [COMPILE_VARIANTS] if only_compiled else scope.variant_tables(profile)
    variants = tuple(next((v for v in hints.variants if v in table), None) or draw(weighted(table)) for table in tables)
    odds = replace(profile.inputs, gradients=100) if hints.gradients and profile.inputs.gradients else profile.inputs
    builder = CaseBuilder(draw, draw_style(draw, odds, wrapper), announce)
    weights = _step_weights(profile, wrapper, variants)
    step_builder = StepBuilder(builder, scope.groups(), weights, only_ops=bool(scope.ops))
    step_builder.leave_out(hints.without)
    shortest, length = min(lengths), pick(draw, lengths)
    with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        for parent in hints.parents:
            graft(builder, parent, partial(_can_hold, weights))
        _start(step_builder, profile_name, family, length)
        if hints.parents:
            shortest, length = 1, len(builder.steps) + draw(integers(0, 2)) or 1
        ends_invalid = profile_name == "tensor" and draw(chance(5))
        step_builder.add_steps(shortest - ends_invalid, length - ends_invalid)
        if ends_invalid:
            step_builder.insist(lambda: step_builder.add(invalid=True), keep_invalid=True)
    del builder.steps[20 if hints.parents else max(length, 20) :]
    return _surround(builder, replace(builder.finish(), variants=variants), profile, scope)


def _unread_outputs(case: Case) -> tuple[str, ...]:
    """Those that no later output is computed from. If only the last were returned, the rest would be dead code."""
    read = {name for output in case.outputs for name in ancestors(case.steps, [output]) - {output}}
    return tuple(output for output in case.outputs if output not in read)


def _surround(builder: CaseBuilder, case: Case, profile: Profile, scope: Scope) -> Case:
    draw = builder.draw
    if "cached.twin" in case.variants:
        case = replace(case, twin=draw(near_twins(case)))
    if "cached.shared" in case.variants:
        case = draw(with_earlier_traces(case))
    if compiles(case.variants[0]) and profile.calls:
        # A class with only `__torch_function__` is Dynamo's business, and AOTAutograd sees plain tensors.
        backends = {"aot_eager": 1 if "function" in case.families else 6, "eager": 1}
        backends = {"eager": 3, "aot_eager": 1} if "python" in profile.steps else backends
        case = replace(case, backend=scope.backend or draw(weighted(backends)))
        # Intermediates that are not returned take another way through AOTAutograd, and only they can be fused away.
        if draw(chance(70 if builder.style.extremes else 40)):
            case = replace(case, outputs=_unread_outputs(case))
        case = draw(with_later_calls(case, profile.calls, profile.changes, builder.free_inputs))
        if profile.scenarios and draw(chance(profile.scenarios)):
            case = draw(as_scenario(case))
    return case
