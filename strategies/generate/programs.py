"""The strategy for the cases of a profile: drawn afresh, or as mutants of cases that reached something new."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from hypothesis import strategies as st

from shapefuzz.strategies.draw import chance, integers, pick, pick_distinct, weighted
from shapefuzz.strategies.generate.builder import DTYPE_WEIGHTS, CaseBuilder, Style
from shapefuzz.strategies.generate.calls import near_twins, with_later_calls
from shapefuzz.strategies.generate.mutation import graft
from shapefuzz.strategies.generate.ops.operands import Operands
from shapefuzz.strategies.generate.ops.table import GROUP_REGIONS
from shapefuzz.strategies.generate.profiles import (
    COMPILE_VARIANTS,
    DIM_STYLES,
    FAMILY_STEPS,
    PROFILES,
    SYMBOLIC_SIZES,
    Profile,
    Scope,
)
from shapefuzz.strategies.generate.steps import StepBuilder
from shapefuzz.strategies.input_kinds.layout import LAYOUTS, laid_out, layouts
from shapefuzz.strategies.input_kinds.subclass import FAMILIES, wrappers
from shapefuzz.strategies.model import VIEWS, Case, Input, Step, compiles


@dataclass(frozen=True)
class Hints:
    """How a campaign steers one draw.

    `without` holds the groups of steps that this batch leaves out, so that the others meet more often. `turn` is the
    position of an `opinfo` case's op. With `parents`, the case is a mutant of the first, spliced with the others.
    """

    without: frozenset[str] = frozenset()
    turn: int | None = None
    parents: Sequence[Case] = ()
    family: str | None = None


def _wrapping(draw: st.DrawFn, family: str) -> Callable[[st.DrawFn, Input], Input]:
    outer = draw(wrappers(family))
    nested = draw(wrappers(family)) if family == "generated" and draw(chance(15)) else outer
    inner = () if nested == outer else (nested,)
    views = draw(chance(18)) and family in ("generated", "two_tensor", "dtensor")

    def wrap(draw: st.DrawFn, spec: Input) -> Input:
        if family == "jagged" and (spec.name != "x0" or len(spec.sizes) < 2):
            return spec
        if family == "dtensor":
            # All operands share the mesh; placements vary.
            own = draw(wrappers(family))
            placed = replace(own, traits=outer.traits[:2] + own.traits[2:]) if draw(chance(40)) else outer
            spec = replace(spec, wrappers=(placed,))
        else:
            spec = replace(spec, wrappers=(*inner, outer))
        if any(("inner_shape", "transposed") in wrapper.traits for wrapper in spec.wrappers):
            # AOTAutograd makes the inner tensors of a tangent contiguous, which this class cannot represent.
            spec = replace(spec, requires_grad=False)
        return replace(spec, view=pick(draw, VIEWS[1:]) if views else None)

    return wrap


def _awkward(draw: st.DrawFn, spec: Input) -> Input:
    spec = laid_out(spec, draw(layouts(len(spec.sizes), tuple(LAYOUTS))))
    spec = replace(spec, offset=draw(integers(1, 9))) if draw(chance(40)) else spec
    return replace(spec, view="strided") if draw(chance(8)) else spec


def _draw_style(draw: st.DrawFn, profile: str, family: str | None) -> Style:
    if profile in ("layout", "respelled"):
        return Style(("static",), draw(chance(10 if profile == "layout" else 50)), plain_layouts=True, wrap=_awkward)
    if profile in ("invalid", "ranged"):
        return Style(("static" if profile == "invalid" else "dynamic",), plain_layouts=True)
    # Among subclasses, a static dim beside a dynamic one would specialise it and hide the class's own doing.
    dims = draw(weighted({dims: w for dims, w in DIM_STYLES.items() if profile != "subclass" or len(dims) == 1}))
    if profile == "arithmetic":
        return Style(dims, plain_layouts=True)
    if draw(chance({"unbacked": 25, "subclass": 5}.get(profile, 0))):
        dims = ("dynamic", "dynamic", "unbacked")
    gradients = draw(chance({"tensor": 8, "compiled": 35, "subclass": 70}.get(profile, 0)))
    style = Style(dims, empty=profile in ("tensor", "compiled") and draw(chance(11)), gradients=gradients)
    if profile in ("tensor", "opinfo"):
        style = replace(style, symbolic_sizes=draw(weighted(SYMBOLIC_SIZES)))
    if profile == "compiled" and draw(chance(15)):
        return replace(style, plain_layouts=True, wrap=lambda draw, spec: replace(spec, view=pick(draw, VIEWS[1:])))
    if family:
        plain = family in ("dtensor", "jagged") or draw(chance(70))
        style = replace(style, plain_layouts=plain, max_rank=3)
        # Half of the jagged cases build the jagged tensor inside the program.
        return style if family == "jagged" and draw(chance(50)) else replace(style, wrap=_wrapping(draw, family))
    return replace(style, plain_layouts=profile == "aliasing" and draw(chance(80)))


def _add_first_inputs(step_builder: StepBuilder, profile: str, family: str | None) -> None:
    builder, draw = step_builder.builder, step_builder.draw
    if profile == "arithmetic":
        builder.add_input([draw(integers(2, 24)) for _ in range(draw(integers(1, 2)))], "float32")
    elif profile == "ranged":
        unit = draw(integers(2, 5))
        builder.add_input(pick_distinct(draw, [unit, unit * draw(integers(2, 4))], 2), "float32")
    else:
        sizes = draw(builder.style.shapes(pick(draw, (2, 2, 3)) if family in ("dtensor", "jagged") else None))
        dtype = "float32" if profile == "aliasing" or builder.style.gradients else draw(weighted(DTYPE_WEIGHTS))
        first = builder.add_input(sizes, dtype)
    if profile == "aliasing":
        second = builder.add_input(sizes if draw(chance(75)) else draw(builder.style.shapes()), dtype)
        if "mutate" in step_builder.groups:
            builder.values[:] = pick_distinct(draw, [first, second], 2)
            written, read = builder.values
            builder.add_step(f"{written.code}.add_(10)")
            builder.values[:] = [written, read]
    elif family == "jagged" and not first.real.is_nested and "jagged" in step_builder.groups:
        builder.add_step(Operands(builder, step_builder.groups["jagged"][0].template).fill())
    elif profile not in ("layout", "respelled", "ranged") and draw(chance(50 if profile == "arithmetic" else 15)):
        builder.add_scalar(draw(integers(-9, 12)) if profile == "arithmetic" else draw(integers(-2, 6)))


def _add_in_turn(step_builder: StepBuilder, length: int, turn: int | None) -> None:
    builder, draw, ops = step_builder.builder, step_builder.draw, step_builder.groups["opinfo"]
    op = pick(draw, ops) if turn is None else ops[turn % len(ops)]
    if length > 1 and draw(chance(70)):
        step_builder.insist(step_builder.add)
    builder.attempt(lambda: step_builder.write(op))


def _can_hold(profile: Profile, family: str | None, step: Step) -> bool:
    """Regions, and steps that make a subclass, work on the paths of some profiles only."""
    groups = [group for group, weight in {**profile.steps, **FAMILY_STEPS.get(family or "", {})}.items() if weight]
    regions = (None, *(GROUP_REGIONS.get(group, group) for group in groups))
    return step.region in regions and ("nested" not in step.code or "jagged" in groups)


def _start(step_builder: StepBuilder, profile_name: str, family: str | None, hints: Hints, length: int) -> None:
    builder = step_builder.builder
    for parent in hints.parents:
        graft(builder, parent, lambda step: _can_hold(PROFILES[profile_name], family, step))
    if profile_name == "invalid":
        step_builder.add_refused()
    if profile_name == "opinfo" and not builder.steps:
        _add_in_turn(step_builder, length, hints.turn)
    if not builder.inputs and not step_builder.insist(lambda: _add_first_inputs(step_builder, profile_name, family)):
        builder.style = Style()
        builder.add_input([2, 3], "float32")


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
    family = (hints.family or draw(weighted(scope.family_weights))) if profile_name == "subclass" else None
    if profile_name == "aliasing" and "parameter" in scope.family_weights and draw(chance(15)):
        family = "parameter"
    builder = CaseBuilder(draw, _draw_style(draw, profile_name, family), announce)
    weights = {**profile.steps, **FAMILY_STEPS.get(family or "", {})}
    step_builder = StepBuilder(builder, scope.selected_ops(), weights, only_ops=bool(scope.ops))
    step_builder.leave_out(hints.without)
    shortest, length = min(lengths), pick(draw, lengths)
    with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        _start(step_builder, profile_name, family, hints, length)
        if hints.parents:
            shortest, length = 1, len(builder.steps) + draw(integers(0, 2)) or 1
        ends_invalid = profile_name == "tensor" and draw(chance(5))
        step_builder.add_steps(shortest - ends_invalid, length - ends_invalid)
        if ends_invalid:
            step_builder.insist(lambda: step_builder.add(invalid=True), keep_invalid=True)
    del builder.steps[20 if hints.parents else max(length, 20) :]
    return _surround(draw, builder.finish(), profile, scope, family)


def _surround(draw: st.DrawFn, case: Case, profile: Profile, scope: Scope, family: str | None) -> Case:
    tables = scope.variant_tables(profile)
    if family and FAMILIES[family].only_compiled:
        tables = [COMPILE_VARIANTS]
    case = replace(case, variants=tuple(draw(weighted(table)) for table in tables))
    if "cached.twin" in case.variants:
        case = replace(case, twin=draw(near_twins(case)))
    if compiles(case.variants[0]):
        backend = scope.backend or draw(weighted({"aot_eager": 6, "eager": 1}))
        # Intermediates that are not returned take another way through AOTAutograd.
        case = replace(case, outputs=case.outputs[-1:]) if draw(chance(40)) else case
        case = draw(with_later_calls(replace(case, backend=backend), profile.calls))
    return case
