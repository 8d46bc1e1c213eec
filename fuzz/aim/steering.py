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
# What is left of a profile's share if it has never reached the target, and if it has not been tried.
_IDLE, _UNTRIED = 0.02, 0.2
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

    def shares(self, profiles: list[str]) -> dict[str, float]:
        """For each profile, the factor on its share of the time."""
        worth = {name: sum(row.values()) for name, row in self._worth(profiles).items()}
        if not (most := max(worth.values())):
            return dict.fromkeys(profiles, 1.0)
        return {name: max(worth[name] / most, _IDLE if self.cases[name] else _UNTRIED) for name in profiles}

    def steering(self, profile: str, profiles: list[str], rng: Random) -> Steering:
        worth = self._worth(profiles)[profile]
        if not worth or rng.random() < 0.25:
            missing = [f for f in self.target.functions if (f.file, f.statements[0].start) not in self.ran]
            ops = tuple(sorted({op for function in missing[:50] for op in ops_named_by(function, self.scope)}))
            # Every other batch stays open, since a name may mislead.
            if (
                ops
                and profile in replace(self.scope, ops=ops).profiles()
                and (rng.random() < 0.5 or not self.fresh_cases)
            ):
                return Steering(ops=ops)
        if not worth:
            return Steering()
        lines = sorted(worth)
        chosen = rng.choices(lines, [worth[line] / self.hits[profile][line] for line in lines], k=_PARENTS_PER_BATCH)
        parents = tuple(_a_short_one(self.examples[profile, line], rng).case for line in chosen)
        # Mutants resemble each other, so they only make up for what fresh cases seldom reach.
        reached = (
            sum(self.fresh_hits[profile][line] for line in chosen) / len(chosen) / (self.fresh_cases[profile] or 1)
        )
        return Steering(parents, round(_MOST_MUTANTS * (1 - reached) / 10) * 10)


def _a_short_one(examples: deque[Example], rng: Random) -> Example:
    return rng.choices(examples, [len(example.case["steps"]) ** -2 for example in examples])[0]
