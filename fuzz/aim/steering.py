"""What an aimed run has learnt of the way to its target, and how that steers the next batch."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from shapefuzz.aim.index import CASES_KEPT, Example, examples_for, indexed_profiles
from shapefuzz.aim.source import Function
from shapefuzz.aim.target import Line, Target
from shapefuzz.strategies.case.codec import loadable
from shapefuzz.strategies.generate.profiles import PROFILES, Scope

_EXAMPLES_PER_STATEMENT = 16
_PARENTS_PER_BATCH = 12
_MOST_MUTANTS = 90
_MOST_NAMES = 50
# What is left of a profile's share while it has not reached the target: at first, and at the least.
_HOPEFUL, _IDLE = 0.5, 0.005
_MISSES_TO_HALVE_HOPE = 8
_CHEAP_BATCH = 24
# The index has only a few cases of each profile, so it counts as this many.
_CASES_IN_INDEX = 2 * CASES_KEPT


@dataclass(frozen=True)
class Steering:
    """For one batch: a percentage of its cases are `mutants` of `parents`. With `ops`, the others use just those."""

    parents: tuple[dict[str, Any], ...] = ()
    mutants: int = 0
    ops: tuple[str, ...] = ()


def ops_named_by(function: Function, scope: Scope) -> set[str]:
    """The ops that a function such as `meta_roll` is likely to serve, by its name and what it is registered for."""
    words = [word for word in function.name.rpartition(".")[2].split("_") if word]
    phrases = {"_".join(words[start:stop]) for start in range(len(words)) for stop in range(start + 1, len(words) + 1)}
    names = {op.name: op.name.rpartition(".")[2] for op in scope.selected_ops()}
    longest = max(sorted(phrases & set(names.values())), key=len, default="")
    registered = re.findall(r"aten\._?(\w+)", function.decorators)
    return {name for name, short in names.items() if {short, name.replace(".", "_")} & {longest, *registered}}


class Aim:
    """`ran` holds the statements that this run has seen run."""

    def __init__(self, target: Target, scope: Scope) -> None:
        self.target, self.scope = target, scope
        self.ran: set[Line] = set()
        # By profile: the cases traced, and for each statement, those that ran it and the latest of them.
        self.cases: Counter[str] = Counter()
        self.hits: dict[str, Counter[Line]] = defaultdict(Counter)
        self.examples: dict[tuple[str, Line], deque[Example]] = defaultdict(
            lambda: deque(maxlen=_EXAMPLES_PER_STATEMENT)
        )
        # The same counts for the cases that were drawn afresh, with all ops.
        self.fresh_cases: Counter[str] = Counter()
        self.fresh_hits: dict[str, Counter[Line]] = defaultdict(Counter)
        self.misses: Counter[str] = Counter()
        # The profiles that the index has, but not in any of the target's files.
        self.far = indexed_profiles() - indexed_profiles(target.files)
        self._start_from_index()

    def _start_from_index(self) -> None:
        examples = examples_for(function.key for function in self.target.functions)
        if not any(examples.values()):
            return
        self.cases.update(dict.fromkeys(indexed_profiles(), _CASES_IN_INDEX))
        for function in self.target.functions:
            usable = (example for example in examples[function.key] if loadable(example.case))
            for example in usable:
                self._note_hits(example, [(function.file, function.statements[0].start)])

    def _note_hits(self, example: Example, statements: Iterable[Line]) -> None:
        for statement in statements:
            self.hits[example.profile][statement] += 1
            self.examples[example.profile, statement].append(example)

    def note(self, example: Example, statements: frozenset[Line], fresh: bool) -> None:
        """Call it for each case that was traced."""
        self.ran |= statements
        self.cases[example.profile] += 1
        self.misses[example.profile] += not statements
        self._note_hits(example, statements)
        if fresh:
            self.fresh_cases[example.profile] += 1
            self.fresh_hits[example.profile].update(statements)

    @property
    def has_seen_all(self) -> bool:
        return self.target.asked <= self.ran

    def _worth(self, profiles: Iterable[str]) -> dict[str, dict[Line, float]]:
        """Each statement is worth 1, which the profiles share by how often they run it in a given time."""
        rates = {
            name: {line: PROFILES[name].batch * count / self.cases[name] for line, count in self.hits[name].items()}
            for name in profiles
        }
        totals: dict[Line, float] = defaultdict(float)
        for row in rates.values():
            for line, rate in row.items():
                totals[line] += rate
        # Where a patch changes some statements of a function, the others only lead there.
        wanted = self.target.asked & totals.keys() or totals.keys()
        return {name: {line: row[line] / totals[line] for line in row.keys() & wanted} for name, row in rates.items()}

    def _hopes(self, profiles: list[str]) -> dict[str, float]:
        """Cheap profiles are tried first, and those that the index has never seen in the target's files last."""
        near = [name for name in profiles if name not in self.far] or profiles
        speeds = {name: min(PROFILES[name].batch, _CHEAP_BATCH) for name in near}
        return {
            name: _HOPEFUL * speed / max(speeds.values()) / (1 + self.misses[name] / _MISSES_TO_HALVE_HOPE)
            for name, speed in speeds.items()
        }

    def shares(self, profiles: list[str]) -> dict[str, float]:
        """For each profile, the factor on its share of the time."""
        worth = {name: sum(row.values()) for name, row in self._worth(profiles).items()}
        most, hopes = max(worth.values()), self._hopes(profiles)
        return {name: max(worth[name] / most if worth[name] else hopes.get(name, 0), _IDLE) for name in profiles}

    def _named_ops(self, profile: str) -> tuple[str, ...]:
        """Those of the functions that have not run yet, if the profile can draw them."""
        missing = [f for f in self.target.functions if (f.file, f.statements[0].start) not in self.ran]
        ops = tuple(sorted({op for function in missing[:_MOST_NAMES] for op in ops_named_by(function, self.scope)}))
        return ops if ops and profile in replace(self.scope, ops=ops).profiles() else ()

    def steering(self, profile: str, profiles: list[str], rng: Random) -> Steering:
        worth = self._worth(profiles)
        # Some batches stay open, since a name may mislead.
        if (ops := self._named_ops(profile)) and rng.random() < (0.25 if worth[profile] else 0.75):
            return Steering(ops=ops)
        # A profile that has not got there tries the programs of those that have.
        donors = [profile] if worth[profile] else profiles
        places = [(name, line) for name in donors for line in sorted(worth[name])]
        if not places:
            return Steering()
        chosen = rng.choices(
            places, [worth[name][line] / self.hits[name][line] for name, line in places], k=_PARENTS_PER_BATCH
        )
        parents = tuple(_a_short_one(self.examples[place], rng).case for place in chosen)
        # Mutants resemble each other, so they only make up for what fresh cases seldom reach.
        fresh_hits = sum(self.fresh_hits[profile][line] for _, line in chosen) / len(chosen)
        missed = 1 - fresh_hits / (self.fresh_cases[profile] or 1)
        return Steering(parents, round(_MOST_MUTANTS * missed / 10) * 10)


def _a_short_one(examples: deque[Example], rng: Random) -> Example:
    return rng.choices(examples, [len(example.case["steps"]) ** -2 for example in examples])[0]
