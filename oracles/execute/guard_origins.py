"""Where guards come from: their text, the Source of each symbol, and the line of the program."""

import re
from collections.abc import Iterator
from typing import Any

from shapefuzz.oracles.facts.steps import facts_of
from shapefuzz.oracles.observation import Answer
from shapefuzz.oracles.properties import OUT, Query
from shapefuzz.oracles.readers.symbols import source_name
from shapefuzz.strategies.case.source import PROGRAM_FILE, step_at
from shapefuzz.strategies.case.syntax import ancestors
from shapefuzz.strategies.model import Case, shares_memory


def _source_names(env: Any, symbol: Any) -> list[str]:
    return list(map(source_name, env.var_to_sources.get(symbol, [])))


def sources_of(env: Any, symbols: set[Any]) -> str:
    return ", ".join(f"{s} is {(_source_names(env, s) or ['data-dependent'])[0]}" for s in sorted(symbols, key=str))


def explained(env: Any, expr: Any, origin: str) -> str:
    return f"{expr}, from {origin}, where {sources_of(env, expr.free_symbols)}"


def _recorded_line(guard: Any) -> tuple[int, str] | None:
    found = re.match(rf"(.*?)\s*# {PROGRAM_FILE} \w+>:(\d+)", guard.sloc.maybe_user_loc or "")
    return (int(found[2]), found[1]) if found else None


def dynamo_guards(env: Any) -> list[str]:
    located = [(guard, _recorded_line(guard)) for guard in env.guards]
    return [explained(env, guard.expr, f"`{line[1]}`" if line else "no line") for guard, line in located]


def misplaced_guards(case: Case, env: Any) -> Iterator[Answer]:
    """Guards that Dynamo records at a line which uses none of the inputs that they are about."""
    overlapping = shares_memory(case.inputs)
    if not env.guards or overlapping or any(step.writes for step in facts_of(case).values()):
        return
    for index, guard in enumerate(env.guards):
        line = _recorded_line(guard)
        step = step_at(case, line[0]) if line else None
        symbols = guard.expr.free_symbols
        symbols |= {old for old, new in env.replacements.items() if new.free_symbols & symbols}
        about = {name for s in symbols for text in _source_names(env, s) for name in re.findall(r"L\['(\w+)'\]", text)}
        if line and step and about and not about & ancestors(case.steps, [step]):
            query = Query("graphs[0].env.guards[{}].sloc.maybe_user_loc.partition('  #')[0]", (index,))
            yield Answer("guard location", query, line[1], OUT.item(step))
