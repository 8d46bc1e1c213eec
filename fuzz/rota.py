"""Whose turn it is among the ops of OpInfo."""

from collections import Counter
from collections.abc import Set
from random import Random

from shapefuzz.settings import Settings
from shapefuzz.strategies.opinfo import GROUP

# An op that no path has compared yet gets so many turns before the others get their first.
_TURNS_OWED = 2


class Rota:
    """An op is known by its position among the scope's. `compared` holds names, and grows as the campaign goes."""

    def __init__(self, settings: Settings, compared: Set[str]) -> None:
        self.names = [op.name for op in settings.scope.selected_ops() if op.group == GROUP]
        self.order = Random(f"{settings.seed}/{settings.shard}").sample(range(len(self.names)), len(self.names))
        self.compared = compared
        self.turns: Counter[int] = Counter()

    def _served(self, position: int) -> int:
        return self.turns[position] + _TURNS_OWED * (self.names[position] in self.compared)

    @property
    def owes_turns(self) -> bool:
        return any(self._served(position) < _TURNS_OWED for position in self.order)

    def take(self, count: int) -> tuple[int, ...]:
        due = sorted(self.order, key=self._served)
        chosen = tuple(due[number % len(due)] for number in range(count))
        self.turns.update(chosen)
        return chosen
