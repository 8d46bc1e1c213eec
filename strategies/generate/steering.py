"""How a campaign narrows what a profile draws: to some groups of steps, or to mutants of earlier cases."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

from hypothesis import strategies as st

from shapefuzz.strategies.case.syntax import ancestors
from shapefuzz.strategies.draw import chance, example, pick
from shapefuzz.strategies.generate.profiles import PROFILES, Scope
from shapefuzz.strategies.generate.programs import Hints, cases_of
from shapefuzz.strategies.model import Case, needs_gradients


@st.composite
def _some_groups(draw: st.DrawFn, groups: Sequence[str]) -> frozenset[str]:
    return frozenset(group for group in groups if draw(chance(50))) if draw(chance(50)) else frozenset()


@lru_cache(16)
def groups_left_out(profile: str, batch_seed: str) -> frozenset[str]:
    """Half of the batches leave out about half of the profile's groups of steps."""
    return example(_some_groups(list(PROFILES[profile].steps)), batch_seed)


@st.composite
def mutants_of(
    draw: st.DrawFn, parents: Sequence[Case], profile: str, scope: Scope, announce: Callable[[Case], None]
) -> Case:
    """Half keep only what feeds one step of their parent, so that what reaches a target gets shorter."""
    parent = pick(draw, parents)
    if draw(chance(50)):
        needed = ancestors(parent.steps, [pick(draw, parent.steps).name])
        parent = replace(parent, steps=tuple(step for step in parent.steps if step.name in needed))
    families = [family for family in parent.families if family in scope.family_weights(PROFILES[profile])]
    variants = parent.variants if draw(chance(75)) else ()
    gradients = needs_gradients(parent.inputs)
    hints = Hints(parents=[parent], family=next(iter(families), None), variants=variants, gradients=gradients)
    return draw(cases_of(profile, scope, hints, announce=announce))
