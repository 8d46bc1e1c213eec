"""Where guards come from: their text, the Source of each symbol, and the line of the program."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from shapefuzz.oracles.observation import Reading
from shapefuzz.oracles.paths import variants
from shapefuzz.oracles.readers import SYMBOLIC, numbers_in
from shapefuzz.strategies.case.source import PROGRAM_FILE, build_program, step_at
from shapefuzz.strategies.case.syntax import ancestors, mutates
from shapefuzz.strategies.model import Case, tensors_of


def _source_names(env: Any, symbol: Any) -> list[str]:
    return [s.name() if callable(s.name) else s.name for s in env.var_to_sources.get(symbol, [])]


def _sources(env: Any, symbols: set[Any]) -> str:
    return ", ".join(f"{s} is {(_source_names(env, s) or ['data-dependent'])[0]}" for s in sorted(symbols, key=str))


def _explained(env: Any, expr: Any, origin: str) -> str:
    return f"{expr}, from {origin}, where {_sources(env, expr.free_symbols)}"


def _recorded_line(guard: Any) -> tuple[int, str] | None:
    found = re.match(rf"(.*?)\s*# {PROGRAM_FILE} \w+>:(\d+)", guard.sloc.maybe_user_loc or "")
    return (int(found[2]), found[1]) if found else None


def dynamo_guards(env: Any) -> list[str]:
    located = [(guard, _recorded_line(guard)) for guard in env.guards]
    return [_explained(env, guard.expr, f"`{line[1]}`" if line else "no line") for guard, line in located]


def _trace(case: Case) -> Any:
    try:
        return variants.start("fake.symbolic", case, build_program(case), case.inputs)()
    except Exception:  # The finding is about this very failure, so there is no more to explain.
        return None


def _with_input_names(case: Case, text: str) -> str:
    return re.sub(r"L\['t(\d+)'\]", lambda found: case.inputs[int(found[1])].name, text)


def traced_guards(case: Case) -> list[str]:
    """The guards of the fake path, each traced to its step by running ever longer prefixes."""
    found: dict[Any, str] = {}
    for count, step in enumerate(case.steps, start=1):
        if trace := _trace(replace(case, steps=case.steps[:count], outputs=())):
            env = trace.mode.shape_env
            for guard in env.guards:
                found.setdefault(guard.expr, _explained(env, guard.expr, f"`{step}`"))
    return [_with_input_names(case, text) for text in found.values()]


def traced_expression(case: Case, reading: str) -> str:
    """What the fake path makes of the reading, in symbols; empty if it holds none."""
    trace = _trace(case)
    try:
        value = eval(reading, {"args": trace.args, "out": trace.out}) if trace else ()
    except LookupError:
        return ""
    symbols = {s for n in numbers_in(value) if isinstance(n, SYMBOLIC) for s in n.node.expr.free_symbols}
    return (
        _with_input_names(case, f"Traced as {value}, where {_sources(trace.mode.shape_env, symbols)}")
        if symbols
        else ""
    )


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
