"""What an aimed run has learnt of the way to its target, and how that steers the next batch."""

from collections import Counter
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from shapefuzz.aim.target import Line, Target
from shapefuzz.strategies.cells.cell import Cell
from shapefuzz.strategies.generate.listings.forms import BACKWARD
from shapefuzz.strategies.generate.profiles import Scope

# A run in which fewer cases get to the target has not tested it.
FEWEST_CASES = 20
_PARENTS_PER_BATCH = 8
_MISSES_TO_GIVE_UP = 3
_SHARE_OF_NAMED_OPS = 0.8
_ANY_LINE = ("", 0)  # For a target that is an op.


@dataclass(frozen=True)
class Steering:
    """For one batch: some cases are mutants or neighbours of `parents`. With `ops`, the others use just those."""

    parents: tuple[dict[str, Any], ...] = ()
    ops: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reached:
    """The statements of the target's functions that a case ran, and whether it tested what was asked for."""

    case: dict[str, Any]
    statements: frozenset[Line]
    is_test: bool
    cell: Cell | None = None

    @property
    def is_near(self) -> bool:
        return bool(self.statements or self.is_test)


class Aim:
    """`ran` holds the statements that this run has seen run."""

    def __init__(self, target: Target, scope: Scope) -> None:
        self.target, self.scope = target, scope
        self.ran: Counter[Line] = Counter()
        self._shortest: dict[Line, dict[str, Any]] = {}
        # By source, and for cells by their op, whether they have a backward pass, and their target.
        self._tried: Counter[Any] = Counter()
        self._hits: Counter[Any] = Counter()

    def note(self, source: str, reached: Reached) -> None:
        cell = reached.cell
        self.ran.update(reached.statements)
        for key in (source, *([(_call_of(cell), cell.target)] if cell else [])):
            self._tried[key] += 1
            self._hits[key] += reached.is_near
        for statement in reached.statements or [_ANY_LINE] * reached.is_test:
            cases = reached.case, self._shortest.get(statement, reached.case)
            self._shortest[statement] = min(cases, key=lambda case: len(case["steps"]))

    @property
    def has_parents(self) -> bool:
        return bool(self._shortest)

    def weight(self, source: str) -> float:
        """How often its cases get there. One that has not been tried is as good as any."""
        return (self._hits[source] + 0.5) / (self._tried[source] + 0.5)

    def is_hopeless(self, cell: Cell) -> bool:
        """Whether its call keeps missing on targets where others get there, or its target for calls that do."""
        cells = {key: count for key, count in self._tried.items() if isinstance(key, tuple)}
        hits = [key for key in cells if self._hits[key]]
        for side, own in enumerate((_call_of(cell), cell.target)):
            others = {key[1 - side] for key in hits}
            misses = sum(count for key, count in cells.items() if key[side] == own and key[1 - side] in others)
            if misses >= _MISSES_TO_GIVE_UP and all(key[side] != own for key in hits):
                return True
        return False

    def steering(self, profile: str, rng: Random) -> Steering:
        """The parents ran rare statements. Some batches keep all ops, since a name may mislead."""
        statements = sorted(self._shortest)
        rarity = [1 / (self.ran[statement] or 1) for statement in statements]
        chosen = rng.choices(statements, rarity, k=_PARENTS_PER_BATCH) if statements else []
        ops = self.target.ops_within(self.scope)
        cells = [key for key in self._tried if isinstance(key, tuple)]
        misleads = sum(self._tried[key] for key in cells) >= FEWEST_CASES and not any(self._hits[key] for key in cells)
        takes_them = ops and not misleads and profile in replace(self.scope, ops=ops).profiles()
        return Steering(
            tuple(map(self._shortest.__getitem__, chosen)),
            ops if takes_them and rng.random() < _SHARE_OF_NAMED_OPS else (),
        )


def _call_of(cell: Cell) -> tuple[str, bool]:
    return cell.op, cell.form == BACKWARD
