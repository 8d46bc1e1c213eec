"""A finding about a model: its report, and a snippet that shows it on the user's own model."""

import hashlib
from pathlib import PurePath
from textwrap import indent

from shapefuzz.checks.model.blame import Blame
from shapefuzz.checks.model.search.inputs import Trial
from shapefuzz.checks.model.subject import LOSS, Difference, Subject
from shapefuzz.checks.result import CheckReport
from shapefuzz.oracles.finding import DEATHS, Severity
from shapefuzz.reports.report import environment

_ORACLES = {"raises": "errors", "refuses": "errors", "values": "values", "undeclared mutation": "aliasing"}
_CALLING = ("torch.manual_seed(0)", "out = function(*args, **kwargs)")
_PREAMBLE = """\
# `model`, `args`, `kwargs` and any `dynamic_shapes` or `shipped` are what you passed to the check.
import copy, io, torch"""


def _result_function(makers: list[str], difference: Difference | None) -> str:
    """Source of a function that makes the calls, and returns the part of the outcome that differs."""
    body = [f"args, kwargs = {makers[0] if len(makers) == 1 else 'make'}()", *_CALLING]
    if len(makers) > 1:
        body = [f"for make in [{', '.join(makers)}]:", *(f"    {line}" for line in body)]
    address = difference.address if difference else "out"
    if difference and difference.differentiated and (difference.error or "autograd.grad" in address):
        body += [f"outputs = [{', '.join(difference.differentiated)}]", f"loss = {LOSS}"]
        body += ["loss.backward()"] if difference.error else []
    if difference and difference.actual_address not in ("", address):
        address = f"{address} if function is eager else {difference.actual_address}"
    return "\n    ".join(["def result(function):", *body, f"return {address}"])


def snippet(subject: Subject, setup: str, trial: Trial, difference: Difference | None = None) -> str:
    """It fails for as long as the difference is there."""
    names = {call: f"inputs{number or ''}" for number, call in enumerate(dict.fromkeys(trial))}
    has_state = subject.state.ever_changed
    models = "eager, model = copy.deepcopy(model), copy.deepcopy(model)" if has_state else "eager = model"
    blocks = [
        _PREAMBLE,
        *(subject.inputs.source(call, name) for call, name in names.items()),
        _result_function([names[call] for call in trial], difference),
        f"{models}\nexpected = result(eager)",
        setup,
        "torch.testing.assert_close(result(function), expected, equal_nan=True)",
    ]
    return "\n\n".join(blocks)


def _what(variant: str, difference: Difference) -> str:
    if difference.aspect in DEATHS:
        return f"{difference.aspect} in {variant}"
    if difference.aspect in ("raises", "refuses", "narrows"):
        doing = {"refuses": "refuses the model", "narrows": "narrows the declared range"}
        return f"{variant} {doing.get(difference.aspect, 'raises')}"
    return f"wrong {difference.aspect} in {variant}"


def finding_id(name: str, difference: Difference, blame: Blame) -> str:
    """It goes by the text of the line, so it stays when lines move, and one mistake has one id on every path."""
    line = blame.site.own_line
    place = (PurePath(line[0]).name, blame.site.code) if line else (blame.site.module, difference.aspect)
    digest = hashlib.sha256("|".join((blame.fault, blame.op, *place)).encode()).hexdigest()[:8]
    return f"{''.join(filter(str.isalnum, name)) or 'model'}-{digest}"


def report_of(
    name: str, variant: str, inputs: str, difference: Difference, blame: Blame, script: str = "", cosmetic: bool = False
) -> CheckReport:
    is_crash = difference.aspect in ("raises", "refuses", "narrows", *DEATHS)
    severity = Severity.COSMETIC if cosmetic else Severity.CRASH if is_crash else Severity.WRONG
    identifier, site = finding_id(name, difference, blame), blame.site
    rows = {
        "input": inputs,
        "compared": "" if is_crash else difference.address,
        "expected": difference.expected,
        "actual": f"{difference.actual}. {difference.detail}" if difference.detail else difference.actual,
        "at": f"{site.location}\n{' ' * 12}{site.code}" if site.location else "",
        "within": "{}:{}".format(*site.lines[-1]) if site.lines and site.lines[-1] != site.own_line else "",
        "submodule": site.module,
        "fault": f"{blame.fault}. {blame.why}",
        "id": identifier,
    }
    text = "\n".join(f"  {label:<10}{value}" for label, value in rows.items() if value)
    return CheckReport(
        id=identifier,
        title=f"{blame.op or name}: {_what(variant, difference)}",
        oracle=_ORACLES.get(difference.aspect, "errors" if is_crash else "metadata"),
        path=variant.partition(".")[0],
        variant=variant,
        severity=severity,
        aspect=difference.aspect,
        op=blame.op or name,
        cause=type(difference.error).__name__ if difference.error else "",
        gist="",
        traits=(),
        expected=difference.expected,
        actual=difference.actual,
        detail=f"{difference.detail} {blame.why}".strip(),
        program=site.code or f"out = {name}(*args, **kwargs)",
        line=1,
        inputs=inputs,
        ops=(blame.op or name,),
        steps=1,
        case={},
        environment=environment(),
        script=script,
        state="confirmed",
        location=site.location,
        module=site.module,
        fault=blame.fault,
        text=f"{text}\n\n{indent(script, '    ')}".rstrip(),
    )
