"""Drawing one case of a profile: afresh, or as a mutant of cases that reached something new."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random

import torch

from shapefuzz.strategies.draw import chance, weighted
from shapefuzz.strategies.generate.builder import DTYPE_WEIGHTS, CaseBuilder, Style, draw_sizes
from shapefuzz.strategies.generate.calls import near_twin, with_later_calls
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
from shapefuzz.strategies.input_kinds.layout import LAYOUTS, laid_out
from shapefuzz.strategies.input_kinds.subclass import FAMILIES, draw_wrapper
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


def _wrapping(rng: Random, family: str) -> Callable[[Random, Input], Input]:
    wrappers = (draw_wrapper(rng, family),)
    nested = draw_wrapper(rng, family) if family == "generated" and chance(rng, 15) else wrappers[0]
    inner = () if nested in wrappers else (nested,)
    views = chance(rng, 18) and family in ("generated", "two_tensor", "dtensor")

    def wrap(rng: Random, spec: Input) -> Input:
        if family == "jagged" and (spec.name != "x0" or len(spec.sizes) < 2):
            return spec
        if family == "dtensor":
            # All operands share the mesh; placements vary.
            own = draw_wrapper(rng, family)
            placed = replace(own, traits=wrappers[0].traits[:2] + own.traits[2:]) if chance(rng, 40) else wrappers[0]
            spec = replace(spec, wrappers=(placed,))
        else:
            spec = replace(spec, wrappers=inner + wrappers)
        if any(("inner_shape", "transposed") in wrapper.traits for wrapper in spec.wrappers):
            # AOTAutograd makes the inner tensors of a tangent contiguous, which this class cannot represent.
            spec = replace(spec, requires_grad=False)
        return replace(spec, view=rng.choice(VIEWS[1:]) if views else None)

    return wrap


def _awkward(rng: Random, spec: Input) -> Input:
    spec = laid_out(rng, spec, rng.choice(list(LAYOUTS)))
    return replace(spec, offset=rng.randint(1, 9)) if chance(rng, 40) else spec


def _draw_style(rng: Random, profile: str, family: str | None) -> Style:
    # Among subclasses, a static dim beside a dynamic one would specialise it and hide the class's own doing.
    dims = weighted(rng, {dims: w for dims, w in DIM_STYLES.items() if profile != "subclass" or len(dims) == 1})
    if chance(rng, {"unbacked": 25, "subclass": 5}.get(profile, 0)):
        dims = ("dynamic", "dynamic", "unbacked")
    gradients = chance(rng, {"tensor": 8, "compiled": 35, "subclass": 70}.get(profile, 0))
    style = Style(dims, empty=profile in ("tensor", "compiled") and chance(rng, 11), gradients=gradients)
    if profile in ("tensor", "opinfo"):
        style = replace(style, symbolic_sizes=weighted(rng, SYMBOLIC_SIZES))
    if profile in ("layout", "respelled"):
        return Style(("static",), empty=chance(rng, 10 if profile == "layout" else 50), wrap=_awkward)
    if profile == "compiled" and chance(rng, 15):
        return replace(style, plain_layouts=True, wrap=lambda rng, spec: replace(spec, view=rng.choice(VIEWS[1:])))
    if profile in ("invalid", "ranged"):
        return Style(("static" if profile == "invalid" else "dynamic",), plain_layouts=True)
    if family:
        plain = family in ("dtensor", "jagged") or chance(rng, 70)
        style = replace(style, plain_layouts=plain, max_rank=3)
        # Half of the jagged cases build the jagged tensor inside the program.
        return style if family == "jagged" and chance(rng, 50) else replace(style, wrap=_wrapping(rng, family))
    return replace(style, plain_layouts=profile == "arithmetic" or (profile == "aliasing" and chance(rng, 80)))


def _add_first_inputs(step_builder: StepBuilder, profile: str, family: str | None) -> None:
    builder, rng = step_builder.builder, step_builder.rng
    if profile == "arithmetic":
        builder.add_input([rng.randint(2, 24) for _ in range(rng.randint(1, 2))], "float32")
    elif profile == "ranged":
        unit = rng.randint(2, 5)
        builder.add_input(rng.sample([unit, unit * rng.randint(2, 4)], 2), "float32")
    else:
        sizes = draw_sizes(rng, builder.style, rng.choice((2, 2, 3)) if family in ("dtensor", "jagged") else None)
        dtype = "float32" if profile == "aliasing" or builder.style.gradients else weighted(rng, DTYPE_WEIGHTS)
        first = builder.add_input(sizes, dtype)
    if profile == "aliasing":
        second = builder.add_input(sizes if chance(rng, 75) else draw_sizes(rng, builder.style), dtype)
        if "mutate" in step_builder.groups:
            builder.values[:] = rng.sample([first, second], 2)
            written, read = builder.values
            builder.add_step(f"{written.code}.add_(10)")
            builder.values[:] = [written, read]
    elif family == "jagged" and not first.real.is_nested and "jagged" in step_builder.groups:
        builder.add_step(Operands(builder, step_builder.groups["jagged"][0].template).fill())
    elif profile not in ("layout", "respelled", "ranged") and chance(rng, 50 if profile == "arithmetic" else 15):
        builder.add_scalar(rng.randint(-9, 12) if profile == "arithmetic" else rng.randint(-2, 6))


def _add_in_turn(step_builder: StepBuilder, length: int, turn: int | None) -> None:
    builder, rng, ops = step_builder.builder, step_builder.rng, step_builder.groups["opinfo"]
    op = rng.choice(ops) if turn is None else ops[turn % len(ops)]
    if length > 1 and chance(rng, 70):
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


def draw_case(
    rng: Random,
    profile_name: str,
    scope: Scope | None = None,
    announce: Callable[[Case], None] | None = None,
    length: int | None = None,
    hints: Hints | None = None,
) -> Case:
    scope, profile, hints = scope or Scope(), PROFILES[profile_name], hints or Hints()
    family = (hints.family or weighted(rng, scope.family_weights)) if profile_name == "subclass" else None
    if profile_name == "aliasing" and "parameter" in scope.family_weights and chance(rng, 15):
        family = "parameter"
    builder = CaseBuilder(rng, _draw_style(rng, profile_name, family), announce)
    weights = {**profile.steps, **FAMILY_STEPS.get(family or "", {})}
    step_builder = StepBuilder(builder, scope.selected_ops(), weights, only_ops=bool(scope.ops))
    step_builder.leave_out(hints.without)
    length = length or rng.choice(profile.lengths)
    with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        _start(step_builder, profile_name, family, hints, length)
        if hints.parents:
            length = len(builder.steps) + rng.randint(0, 2) or 1
        ends_invalid = profile_name == "tensor" and chance(rng, 5)
        while len(builder.steps) < length - ends_invalid and step_builder.insist(step_builder.add):
            pass
        if ends_invalid:
            step_builder.insist(lambda: step_builder.add(invalid=True), keep_invalid=True)
    del builder.steps[20 if hints.parents else max(length, 20) :]
    return _surround(rng, builder.finish(), profile, scope, family)


def _surround(rng: Random, case: Case, profile: Profile, scope: Scope, family: str | None) -> Case:
    tables = scope.variant_tables(profile)
    if family and FAMILIES[family].only_compiled:
        tables = [COMPILE_VARIANTS]
    case = replace(case, variants=tuple(weighted(rng, table) for table in tables))
    if "cached.twin" in case.variants:
        case = replace(case, twin=near_twin(rng, case))
    if compiles(case.variants[0]):
        backend = scope.backend or weighted(rng, {"aot_eager": 6, "eager": 1})
        # Intermediates that are not returned take another way through AOTAutograd.
        case = replace(case, outputs=case.outputs[-1:]) if chance(rng, 40) else case
        case = with_later_calls(rng, replace(case, backend=backend), profile.calls)
    return case
