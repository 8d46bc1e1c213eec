"""What the symbolic trace of a reduced case says about it: its guards, and the expression that is wrong."""

import re
from dataclasses import replace
from typing import Any

from shapefuzz.oracles.execute.guard_origins import explained, sources_of
from shapefuzz.oracles.finding import Finding
from shapefuzz.oracles.paths.fake import SYMBOLIC_TRACE
from shapefuzz.oracles.properties import TENSOR_PROPERTIES, Query, argument_value
from shapefuzz.oracles.readers import SYMBOLIC, numbers_in
from shapefuzz.strategies.case.source import build_inputs, build_program
from shapefuzz.strategies.model import Case


def _trace(case: Case) -> Any:
    try:
        return SYMBOLIC_TRACE.prepare(case, build_program(case), case.inputs)()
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
                found.setdefault(guard.expr, explained(env, guard.expr, f"`{step}`"))
    return [_with_input_names(case, text) for text in found.values()]


def traced_expression(case: Case, finding: Finding) -> str:
    """The diverging size, stride or number in symbols; empty if it holds none."""
    trace, query = _trace(case), finding.comparison.actual.query
    if not trace:
        return ""
    address = query.arguments[0] if isinstance(query, Query) else query
    try:
        value = argument_value(address, {"args": trace.args, "out": trace.out}, build_inputs)
    except LookupError:
        return ""
    value = TENSOR_PROPERTIES[finding.property_name].read(value) if isinstance(query, Query) else value
    symbols = {s for n in numbers_in(value) if isinstance(n, SYMBOLIC) for s in n.node.expr.free_symbols}
    text = f"Traced as {value}, where {sources_of(trace.mode.shape_env, symbols)}"
    return _with_input_names(case, text) if symbols else ""
