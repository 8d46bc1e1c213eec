"""The strategy that a campaign draws from: a profile's cases, steered by what the campaign has reached."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from hypothesis import strategies as st

from shapefuzz.strategies.case.codec import loadable
from shapefuzz.strategies.draw import chance, example, integers, pick_distinct, weighted
from shapefuzz.strategies.generate.profiles import PROFILES, Scope
from shapefuzz.strategies.generate.programs import Hints, cases_of
from shapefuzz.strategies.model import Case

_CANDIDATES = 4


@st.composite
def _some_groups(draw: st.DrawFn, groups: Sequence[str]) -> frozenset[str]:
    return frozenset(group for group in groups if draw(chance(50))) if draw(chance(50)) else frozenset()


@lru_cache(16)
def groups_left_out(profile: str, batch_seed: str) -> frozenset[str]:
    """Half of the batches leave out about half of the profile's groups of steps."""
    return example(_some_groups(list(PROFILES[profile].steps)), batch_seed)


@st.composite
def _guided_cases(
    draw: st.DrawFn,
    profile: str,
    scope: Scope,
    hints: Hints,
    corpus: Sequence[dict[str, Any]],
    score: Callable[[Case], float] | None,
    announce: Callable[[Case], None],
) -> Case:
    # The families keep their weights, and half of the cases those of the ops: bugs cluster in the common ones.
    families = scope.family_weights(PROFILES[profile])
    family = draw(weighted(families)) if families else None

    def candidate() -> Case:
        mutant = bool(corpus) and draw(chance(PROFILES[profile].mutants))
        chosen = pick_distinct(draw, corpus, draw(integers(1, min(2, len(corpus))))) if mutant else []
        parents = list(filter(None, map(loadable, chosen)))
        return draw(cases_of(profile, scope, replace(hints, parents=parents, family=family), announce=announce))

    if score is None or draw(chance(50)):
        return candidate()
    return max((candidate() for _ in range(_CANDIDATES)), key=score)


def steered_cases(
    profile: str,
    scope: Scope,
    hints: Hints,
    corpus: Sequence[dict[str, Any]],
    score: Callable[[Case], float] | None,
    announce: Callable[[Case], None],
) -> st.SearchStrategy[Case]:
    """Some are mutants of the `corpus`, which holds JSON. With `score`, half are the best of several."""
    if corpus or score:
        return _guided_cases(profile, scope, hints, corpus, score, announce)
    return cases_of(profile, scope, hints, announce=announce)
