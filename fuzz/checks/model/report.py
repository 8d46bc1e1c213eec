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
_PREAMBLE = """\
# `model`, `args`, `kwargs` and any `dynamic_shapes` or `shipped` are what you passed to the check.
import copy, io, torch"""


def snippet(subject: Subject, setup: str, trial: Trial, difference: Difference) -> str:
    """It fails for as long as the difference is there."""
    names = {call: f"inputs{number or ''}" for number, call in enumerate(dict.fromkeys(trial))}
    body = [f"for inputs in [{', '.join(names[call] for call in trial)}]:"] if len(trial) > 1 else []
    calling = ["args, kwargs = inputs()", "torch.manual_seed(0)", "out = function(*args, **kwargs)"]
    body += [indent(line, "    " * (len(trial) > 1)) for line in calling]
    if len(trial) > 1:
        body = [line.replace("for inputs in", "for make in").replace("= inputs()", "= make()") for line in body]
    if difference.differentiated and (difference.error or "autograd.grad" in difference.address):
        body += [f"outputs = [{', '.join(difference.differentiated)}]", f"loss = {LOSS}"]
    address, other = difference.address, difference.actual_address
    if difference.error and difference.differentiated:
        body.append("loss.backward()")
    if other and other != address:
        address = f"{address} if eager else {other}"
    result = "\n    ".join(
        [f"def result(function{', eager=False' * ('if eager' in address)}):", *body, f"return {address}"]
    )
    model = "copy.deepcopy(model)" if subject.state.ever_changed else "model"
    expected = f"expected = result({model}{', eager=True' * ('if eager' in address)})"
    blocks = [_PREAMBLE, *(subject.inputs.source(call, name) for call, name in names.items()), result, expected]
    blocks += [f"model = {model}"] if subject.state.ever_changed else []
    return "\n\n".join([*blocks, setup, "torch.testing.assert_close(result(function), expected, equal_nan=True)"])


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
        "compared": difference.address * (not is_crash),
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
