"""What helps to read a reduced case: its guards, the expression that is wrong, and what lower paths make of it."""

import re
from dataclasses import replace
from typing import Any

from shapefuzz.oracles.execute.guard_origins import explained as with_origin
from shapefuzz.oracles.execute.guard_origins import sources_of
from shapefuzz.oracles.finding import DEATHS, Finding, Severity
from shapefuzz.oracles.judge import quietly
from shapefuzz.oracles.paths.fake import SYMBOLIC_TRACE
from shapefuzz.oracles.paths.registry import BY_NAME
from shapefuzz.oracles.properties import TENSOR_PROPERTIES, PropertyName, Query, argument_value
from shapefuzz.oracles.readers.symbols import SYMBOLIC, numbers_in
from shapefuzz.process.executor import is_compiled
from shapefuzz.reports.report import Report
from shapefuzz.strategies.case.source import build_inputs, build_program
from shapefuzz.strategies.model import Case, path_of
from shapefuzz.triage.blame import Reduction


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
                found.setdefault(guard.expr, with_origin(env, guard.expr, f"`{step}`"))
    return [_with_input_names(case, text) for text in found.values()]


def _traced_expression(case: Case, finding: Finding) -> str:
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


def _outcome_on(variant: str, reduction: Reduction) -> str:
    judged = reduction.judged(reduction.on(variant), False)
    found = [f for f in judged.findings if f.variant == variant and f.severity != Severity.COSMETIC]
    if variant in judged.inconclusive:
        return f"is inconclusive ({judged.inconclusive[variant]})"
    return f"diverges too ({found[0].property_name}: {found[0].actual})" if found else "agrees"


def explained(report: Report, reduction: Reduction) -> Report:
    case, finding = reduction.case, reduction.finding
    if finding.property_name in DEATHS:
        return report
    guards: tuple[str, ...] = ()
    is_number = finding.property_name in (PropertyName.SIZE, PropertyName.STRIDE, PropertyName.VALUE)
    with quietly():
        if finding.oracle in ("guards", "specialisation") or reduction.probing:
            if is_compiled(case):
                guards = reduction.judged(case, False).guards
            elif BY_NAME[finding.variant].symbolic:
                guards = tuple(traced_guards(case))
        if is_number and finding.comparison.actual.stage == "trace":
            report = replace(report, detail=_traced_expression(case, finding))
    one_per_path = {path_of(v): v for v in reduction.lower_variants() if path_of(v) != finding.path}
    paths = [(variant, _outcome_on(variant, reduction)) for variant in one_per_path.values()]
    paths = [("real", finding.expected if finding.comparison.attempt else "is the reference"), *paths]
    return replace(report, guards=guards[-8:], paths=(*paths, (finding.variant, finding.actual)))
