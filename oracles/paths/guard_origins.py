"""Where guards come from: their text, the Source of each symbol, and the line of the program."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from shapefuzz.oracles.paths import variants
from shapefuzz.oracles.paths.observation import Reading
from shapefuzz.strategies.case import Case, tensors_of
from shapefuzz.strategies.lift import PROGRAM_FILE, build_program, step_at
from shapefuzz.strategies.syntax import ancestors, mutates


def _source_names(env: Any, symbol: Any) -> list[str]:
    return [s.name() if callable(s.name) else s.name for s in env.var_to_sources.get(symbol, [])]


def _explained(env: Any, expr: Any, origin: str) -> str:
    symbols = sorted(expr.free_symbols, key=str)
    sources = ", ".join(f"{s} is {(_source_names(env, s) or ['data-dependent'])[0]}" for s in symbols)
    return f"{expr}, from {origin}, where {sources}"


def _recorded_line(guard: Any) -> tuple[int, str] | None:
    found = re.match(rf"(.*?)\s*# {PROGRAM_FILE} \w+>:(\d+)", guard.sloc.maybe_user_loc or "")
    return (int(found[2]), found[1]) if found else None


def dynamo_guards(env: Any) -> list[str]:
    located = [(guard, _recorded_line(guard)) for guard in env.guards]
    return [_explained(env, guard.expr, f"`{line[1]}`" if line else "no line") for guard, line in located]


def traced_guards(case: Case) -> list[str]:
    """The guards of the fake path, each traced to its step by running ever longer prefixes."""
    found: dict[Any, str] = {}
    for count, step in enumerate(case.steps, start=1):
        prefix = replace(case, steps=case.steps[:count], outputs=())
        try:
            env = variants.start("fake.symbolic", prefix, build_program(prefix), case.inputs)().mode.shape_env
        except Exception:  # The finding is about this very failure; the guards so far still explain it.
            break
        for guard in env.guards:
            found.setdefault(guard.expr, _explained(env, guard.expr, f"`{step}`"))
    names = [spec.name for spec in case.inputs]
    return [re.sub(r"L\['t(\d+)'\]", lambda m: names[int(m[1])], text) for text in found.values()]


def misplaced_guards(case: Case, env: Any) -> Iterator[Reading]:
    """Guards that Dynamo records at a line which uses none of the inputs that they are about."""
    if any(mutates(s.code) for s in case.steps) or any(s.alias_of or s.same_as for s in tensors_of(case.inputs)):
        return
    for index, guard in enumerate(env.guards):
        line = _recorded_line(guard)
        step = step_at(case, line[0]) if line else None
        symbols = guard.expr.free_symbols
        symbols |= {old for old, new in env.replacements.items() if new.free_symbols & symbols}
        about = {name for s in symbols for text in _source_names(env, s) for name in re.findall(r"L\['(\w+)'\]", text)}
        if line and step and about and not about & ancestors(case.steps, [step]):
            expression = f"graphs[0].env.guards[{index}].sloc.maybe_user_loc.partition('  #')[0]"
            yield Reading("guard location", expression, line[1], f"out['{step}']")
