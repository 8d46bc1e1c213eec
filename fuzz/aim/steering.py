"""What an aimed run has learnt of the way to its target, and how that steers the next batch."""

import re
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any

from shapefuzz.aim.index import Example, examples_for, indexed_profiles
from shapefuzz.aim.source import Function
from shapefuzz.aim.target import Line, Target
from shapefuzz.strategies.case.codec import loadable
from shapefuzz.strategies.case.syntax import op_name
from shapefuzz.strategies.generate.ops.opinfo import LISTINGS
from shapefuzz.strategies.generate.ops.registry import names_in_programs
from shapefuzz.strategies.generate.profiles import PROFILES, Scope

_EXAMPLES_PER_STATEMENT = 16
_PARENTS_PER_BATCH = 12
# Percentages of a batch. Mutants resemble each other, so they mostly make up for what fresh cases miss.
_FEWEST_MUTANTS, _MOST_MUTANTS = 20, 80
_MOST_NAMES, _MOST_CALLERS = 50, 12
# What is left of a profile's share while it has not reached the target: at first, and at the least.
_HOPEFUL, _IDLE = 0.3, 0.005
_MISSES_TO_HALVE_HOPE = 8
# Batches take about equal time, so one of this many cases is of a profile that compiles nothing.
_CHEAP_BATCH = 24
# The part of a share that goes by the statements which few other profiles run.
_FOR_RARE_STATEMENTS = 0.3


@dataclass(frozen=True)
class Steering:
    """For one batch: a percentage of its cases are `mutants` of `parents`. With `ops`, the others use just those."""

    parents: tuple[dict[str, Any], ...] = ()
    mutants: int = 0
    ops: tuple[str, ...] = ()


def ops_named_by(function: Function, scope: Scope) -> set[str]:
    """The ops that a function such as `meta_roll` is likely to serve, by its name and what it is registered for."""
    outermost = function.name.partition(".<locals>")[0]
    words = [word for word in outermost.rpartition(".")[2].split("_") if word]
    # Underscores are left out, since one op is `log_sigmoid` in ATen and `logsigmoid` in Python.
    phrases = {"".join(words[start:stop]) for start in range(len(words)) for stop in range(start + 1, len(words) + 1)}
    names = {op.name: op.name.rpartition(".")[2] for op in scope.selected_ops()}
    in_name = (short for short in names.values() if short.replace("_", "") in phrases)
    longest = max(sorted(in_name), key=lambda short: len(short.replace("_", "")), default="")
    registered = re.findall(r"aten\._?(\w+)", function.decorators)
    named = {name for name, short in names.items() if {short, name.replace(".", "_")} & {longest, *registered}}
    # A private or a backward op is reached through the ops that call it.
    served = {*re.findall(r"aten\.(\w+)", function.decorators), outermost.removeprefix("meta_")}
    listings = LISTINGS.values() if scope.opinfo else ()
    callers = {listing.op for listing in listings if served.intersection(listing.calls)}
    return named | (callers & names.keys() if len(callers) <= _MOST_CALLERS or not named else set())


@dataclass
class _Record:
    """Of one profile's traced cases: how many there were, how many reached the target, and the same for fresh ones."""

    cases: int = 0
    reached: int = 0
    fresh_cases: int = 0
    fresh_reached: int = 0
    hits: Counter[Line] = field(default_factory=Counter)
    examples: dict[Line, deque[Example]] = field(default_factory=dict)

    def add(self, example: Example, statements: frozenset[Line], fresh: bool) -> None:
        self.cases, self.reached = self.cases + 1, self.reached + bool(statements)
        self.fresh_cases, self.fresh_reached = (
            self.fresh_cases + fresh,
            self.fresh_reached + (fresh and bool(statements)),
        )
        self.hits.update(statements)
        for statement in statements:
            self.examples.setdefault(statement, deque(maxlen=_EXAMPLES_PER_STATEMENT)).append(example)


def _is_usable(example: Example, only_ops: set[str] | None) -> bool:
    """A mutant keeps its parent's steps, so with `--ops` the parent may have no others."""
    case = loadable(example.case)
    if case is None:
        return False
    return only_ops is None or all(op_name(step.code) in only_ops for step in case.steps)


def _relative(weights: dict[str, float]) -> dict[str, float]:
    most = max(weights.values(), default=0) or 1
    return {name: weight / most for name, weight in weights.items()}


class Aim:
    """`ran` holds the statements that this run has seen run."""

    def __init__(self, target: Target, scope: Scope) -> None:
        self.target, self.scope = target, scope
        self.ran: set[Line] = set()
        self.records: dict[str, _Record] = defaultdict(_Record)
        # The profiles that the index has, but not in any of the target's files.
        self.profiles_elsewhere = indexed_profiles() - indexed_profiles(target.files)
        examples = examples_for(function.key for function in target.functions)
        only_ops = names_in_programs(scope.ops) if scope.ops else None
        for function in target.functions:
            entry = frozenset([(function.file, function.statements[0].start)])
            for example in examples.get(function.key, ()):
                if _is_usable(example, only_ops):
                    self.records[example.profile].add(example, entry, fresh=False)

    def note(self, example: Example, statements: frozenset[Line], fresh: bool) -> None:
        """Call it for each case that was traced."""
        self.ran |= statements
        self.records[example.profile].add(example, statements, fresh)

    @property
    def has_seen_all(self) -> bool:
        return self.target.asked <= self.ran

    def _cheapness(self, name: str) -> float:
        """Where only a compile can show the target's values, the cheapest such compile counts as cheap."""
        profile = PROFILES[name]
        if self.target.needs_inductor and any("inductor.decomposed" in t for t in self.scope.variant_tables(profile)):
            return 1
        return (min(profile.batch, _CHEAP_BATCH) / _CHEAP_BATCH) ** 2

    def _worth(self, profiles: list[str]) -> dict[str, dict[Line, float]]:
        """Each statement is worth 1, which the profiles share by how often and how cheaply they run it."""
        records = {name: self.records[name] for name in profiles}
        rates = {
            name: {line: self._cheapness(name) * count / record.cases for line, count in record.hits.items()}
            for name, record in records.items()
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
        records = {name: self.records[name] for name in profiles}
        reach = _relative({name: self._cheapness(name) * r.reached / (r.cases or 1) for name, r in records.items()})
        worth = _relative({name: sum(row.values()) for name, row in self._worth(profiles).items()})
        hope = _relative(
            {
                name: self._cheapness(name)
                for name in [n for n in profiles if n not in self.profiles_elsewhere] or profiles
            }
        )
        shares = {}
        for name, record in records.items():
            earned = (1 - _FOR_RARE_STATEMENTS) * reach[name] + _FOR_RARE_STATEMENTS * worth[name]
            hoped = _HOPEFUL * hope.get(name, 0) / (1 + record.cases / _MISSES_TO_HALVE_HOPE)
            shares[name] = max(earned if record.reached else hoped, _IDLE)
        return shares

    def _named_ops(self, profile: str) -> tuple[str, ...]:
        functions = self.target.functions[:_MOST_NAMES]
        ops = tuple(sorted({op for function in functions for op in ops_named_by(function, self.scope)}))
        return ops if ops and profile in replace(self.scope, ops=ops).profiles() else ()

    def _parents(self, profile: str, profiles: list[str], rng: Random) -> tuple[dict[str, Any], ...]:
        """Cases that ran rare statements. A profile that has not got there takes those of the others."""
        worth = self._worth(profiles)
        places = [(name, line) for name in ([profile] if worth[profile] else profiles) for line in sorted(worth[name])]
        rarity = [worth[name][line] / self.records[name].hits[line] for name, line in places]
        chosen = rng.choices(places, rarity, k=_PARENTS_PER_BATCH) if places else []
        return tuple(_a_short_one(self.records[name].examples[line], rng).case for name, line in chosen)

    def steering(self, profile: str, profiles: list[str], rng: Random) -> Steering:
        record = self.records[profile]
        # How many fresh cases of a batch get there. Before any has run, one is assumed to.
        reaching = PROFILES[profile].batch * record.fresh_reached / record.fresh_cases if record.fresh_cases else 1
        mutants = max(_FEWEST_MUTANTS, 10 * round(_MOST_MUTANTS / (1 + reaching / 2) / 10))
        # Some batches keep all ops, since a name may mislead.
        ops = self._named_ops(profile) if reaching <= 1 and rng.random() < 0.7 else ()
        return Steering(self._parents(profile, profiles, rng), min(mutants, 50) if ops else mutants, ops)


def _a_short_one(examples: deque[Example], rng: Random) -> Example:
    return rng.choices(examples, [len(example.case["steps"]) ** -2 for example in examples])[0]
