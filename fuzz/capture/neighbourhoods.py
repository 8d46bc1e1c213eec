"""The neighbours that a run tries, of what `--from` names or of cases that reach a target, and what becomes of them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from random import Random

from shapefuzz.capture.neighbours import Neighbour, neighbours_of
from shapefuzz.capture.origins import Origin
from shapefuzz.reports.aims import Start
from shapefuzz.strategies.case.codec import loadable, to_json
from shapefuzz.strategies.case.limits import broken_limit
from shapefuzz.strategies.draw import example
from shapefuzz.strategies.generate.joining import runs_in_eager
from shapefuzz.strategies.generate.profiles import Scope
from shapefuzz.strategies.generate.steering import mutants_of
from shapefuzz.strategies.model import Case, compiles

NEIGHBOURS = "neighbours"
_MOST_LISTED, _MOST_TO_CHOOSE_FROM = 400, 150


def _is_fit(case: Case, announce: Callable[[Case], None]) -> bool:
    if not loadable(to_json(case)):
        return False
    announce(case)
    return not broken_limit(case)


def _any_neighbour(case: Case, scope: Scope, rng: Random) -> Neighbour:
    return [("", case), *islice(neighbours_of(case, scope), rng.randint(1, _MOST_TO_CHOOSE_FROM))][-1]


def near(case: Case, scope: Scope, rng: Random, announce: Callable[[Case], None]) -> Case | None:
    """One or two changes away. A trace has to refuse what eager does, and is cheap, so it gets those cases too."""
    for _ in range(rng.randint(1, 2)):
        announce(case)
        case = _any_neighbour(case, scope, rng)[1]
        if not _is_fit(case, announce):
            return None
        if not runs_in_eager(case, case.inputs):
            return None if any(map(compiles, case.variants)) else case
    return case


class Neighbourhoods:
    """The origins take turns. Each has itself, then its neighbours in their order, and then drawn ones.

    `labels` has the origin and the label of each neighbour that was made.
    """

    def __init__(self, origins: Sequence[Origin], scope: Scope, seed: int) -> None:
        self.scope, self.seed = scope, seed
        self.cases = [(origin.start.name, case) for origin in origins for case in origin.cases]
        self.labels: dict[Hashable, tuple[str, str]] = {}
        self._listed: dict[Case, tuple[list[Neighbour], Iterator[Neighbour]]] = {}

    def _first(self, case: Case, count: int) -> list[Neighbour]:
        known, rest = self._listed.setdefault(case, ([], neighbours_of(case, self.scope)))
        known += islice(rest, max(0, min(count, _MOST_LISTED) - len(known)))
        return known[:count]

    def _drawn(self, case: Case, seed: str, announce: Callable[[Case], None]) -> Neighbour:
        """Two changes, or else a mutant, which may have more steps."""
        rng, first = Random(seed), self._first(case, _MOST_LISTED)
        label, changed = rng.choice(first) if first else ("", case)
        if rng.random() < 0.75 and _is_fit(changed, announce) and runs_in_eager(changed, changed.inputs):
            other, twice = _any_neighbour(changed, self.scope, rng)
            return f"{label}, and {other}", twice
        mutant = example(mutants_of([case], "compiled", self.scope, announce), seed)
        return "a mutant", replace(mutant, variants=case.variants, backend=case.backend)

    def case(self, item: Hashable, number: int, announce: Callable[[Case], None]) -> Case | None:
        """None for a neighbour that eager refuses, unless it refuses the origin too. That runs eager."""
        position, turn = divmod(number, len(self.cases))
        name, origin = self.cases[turn]
        if position == 0:
            return origin
        announce(origin)
        listed = self._first(origin, position)[position - 1 :]
        label, case = listed[0] if listed else self._drawn(origin, f"{self.seed}/{number}", announce)
        if not _is_fit(case, announce):
            return None
        if runs_in_eager(origin, origin.inputs) and not runs_in_eager(case, case.inputs):
            return None
        self.labels[item] = name, label
        return case


class Outcomes:
    def __init__(self, origins: Sequence[Origin]) -> None:
        self.origins = origins
        self.tried: Counter[str] = Counter()
        self.failing: dict[str, list[tuple[str, str]]] = defaultdict(list)

    def note(self, name: str, label: str, keys: Sequence[str]) -> None:
        """`keys` are those of its findings in the queue for triage."""
        self.tried[name] += 1
        self.failing[name] += [(key, label) for key in keys]

    def starts(self, ids: Mapping[str, str]) -> Iterator[Start]:
        for start in (origin.start for origin in self.origins):
            labels: dict[str, dict[str, None]] = defaultdict(dict)
            for key, label in self.failing[start.name]:
                labels[ids.get(key, "")][label] = None
            yield replace(start, neighbours=self.tried[start.name], failing={k: list(v) for k, v in labels.items()})

    def unproved(self) -> list[str]:
        lost = [origin.start.headline() for origin in self.origins if not origin.cases]
        untried = (origin.start.name for origin in self.origins if origin.cases and not self.tried[origin.start.name])
        return lost + [f"no neighbour of {name} got a verdict" for name in untried]
