"""A finding about a model: its report, and a snippet that shows it on the user's own model."""

import ast
import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import PurePath
from textwrap import indent
from typing import Any

from shapefuzz.checks.model.blaming.blame import Blame
from shapefuzz.checks.model.comparing import Difference
from shapefuzz.checks.model.copying import copy_of
from shapefuzz.checks.model.kernels import KernelFault
from shapefuzz.checks.model.search.inputs import Trial
from shapefuzz.checks.model.state import contents, put_back
from shapefuzz.checks.model.subject import LOSS, SHARED_GENERATORS, Subject, by_backward, is_gradient
from shapefuzz.checks.result import CheckReport
from shapefuzz.oracles.finding import DEATHS, Severity
from shapefuzz.reports.report import environment

_ORACLES = {"raises": "errors", "refuses": "errors", "values": "values", "undeclared mutation": "aliasing"}
_FAILURES = {
    "raises": "raises", "refuses": "refuses the model", "narrows": "narrows the declared range",
    "recompiles": "runs into the limit of recompiles",
}  # fmt: skip
_CALLING = ("torch.manual_seed(0)", "out = function(*args, **kwargs)")
_AGAIN = "lambda: (args, kwargs)"
_PREAMBLE = """\
# `model`, `args`, `kwargs` and any `dynamic_shapes`, `shipped`, `compile` or `examples` are what you passed.
import copy, io, torch"""

_WATCHING_WRITES = """\
class Watching(torch.utils._python_dispatch.TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        read = [arg for arg, declared in zip(args, op._schema.arguments) if not declared.is_write]
        read = list(filter(torch.is_tensor, torch.utils._pytree.tree_leaves(read))) if str(op) == {!r} else []
        before = [tensor.clone() for tensor in read]
        out = op(*args, **(kwargs or dict()))
        torch.testing.assert_close(read, before, rtol=0, atol=0, equal_nan=True)
        return out

def function(*args, **kwargs):
    with Watching():
        return model(*args, **kwargs)"""


def kernel_setup(fault: KernelFault) -> str:
    """Inductor asserts what a fake kernel has promised, but nothing in torch looks for a small write."""
    if fault.difference.aspect == "undeclared mutation":
        return _WATCHING_WRITES.format(str(fault.op))
    return "function = torch.compile(model, dynamic=True)"


@cache
def _source(function: Callable[..., Any]) -> str:
    """Without annotations, which would need imports."""
    definition: Any = ast.parse(inspect.getsource(function)).body[0]
    definition.returns = None
    for argument in definition.args.args:
        argument.annotation = None
    return ast.unparse(definition)


def _resetting(holders: list[str]) -> list[str]:
    saving = f"state = [(holder, contents(holder)) for holder in [{', '.join(holders)}]]"
    reset = "def reset():\n    for holder, saved in state:\n        put_back(holder, saved)"
    return ["from collections import deque", _source(contents), _source(put_back), saving, reset]


def _result_function(makers: list[str], difference: Difference | None, has_state: bool) -> str:
    """Source of a function that makes the calls, and returns the part of the outcome that differs."""
    body = [f"args, kwargs = {makers[0] if len(makers) == 1 else 'make'}()", *_CALLING]
    if len(makers) > 1:
        body = [f"for make in [{', '.join(makers)}]:", *(f"    {line}" for line in body)]
    address = difference.address if difference else "out"
    if difference and difference.differentiated and (difference.error or is_gradient(address)):
        body += [f"outputs = [{', '.join(difference.differentiated)}]", f"loss = {LOSS}"]
        body += ["loss.backward()"] if difference.error else []
    if difference and difference.actual_address not in ("", address):
        address = f"({address} if function is model else {difference.actual_address})"
    if has_state:
        copying = f"torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, {address})"
        body, address = ["reset()", *body, f"value = {copying}", "reset()"], "value"
    return "\n    ".join(["def result(function):", *body, f"return {address}"])


def snippet(subject: Subject, setup: str, trial: Trial, difference: Difference | None = None) -> str:
    """It fails for as long as the difference is there."""
    afresh = dict.fromkeys(call for place, call in enumerate(trial) if not (call.again and place))
    names = {call: f"inputs{number or ''}" for number, call in enumerate(afresh)}
    makers = [subject.inputs.source(call, name) for call, name in names.items()]
    in_turn = [_AGAIN if call.again and place else names[call] for place, call in enumerate(trial)]
    holders = [at for at in (*subject.state.changed, *subject.state.generators) if at not in SHARED_GENERATORS]
    is_wrapped = subject.given is not subject.function
    tolerances = (
        ", rtol={:.3g}, atol={:.3g}".format(*difference.tolerances) if difference and difference.tolerances else ""
    )
    eager = "expected = result(model)"
    if subject.is_compiled:
        eager = f"with torch.compiler.set_stance('force_eager'):\n    {eager}"
    blocks = [
        _PREAMBLE
        + ("\ngiven, model = model, model._orig_mod" if is_wrapped else "\ngiven = model" * subject.is_compiled),
        *([_source(copy_of)] if "copy_of(" in "".join([*makers, setup]) else []),
        *([_source(by_backward)] if subject.needs_plain_backward else []),
        *(_resetting(holders) if holders else []),
        *makers,
        _result_function(in_turn, difference, bool(holders)),
        eager,
        setup,
        f"torch.testing.assert_close(result(function), expected{tolerances}, equal_nan=True)",
    ]
    return "\n\n".join(blocks)


def _what(variant: str, difference: Difference) -> str:
    if difference.aspect in DEATHS:
        return f"{difference.aspect} in {variant}"
    if difference.aspect in _FAILURES:
        return f"{variant} {_FAILURES[difference.aspect]}"
    return f"wrong {difference.aspect} in {variant}"


def finding_id(name: str, difference: Difference, blame: Blame) -> str:
    """It goes by the text of the line, so it stays when lines move, and one mistake has one id on every path."""
    line = blame.site.own_line
    place = (PurePath(line[0]).name, blame.site.code) if line else (blame.site.module, difference.aspect)
    extent = [] if line or blame.op or not difference.extent else [difference.extent]
    digest = hashlib.sha256("|".join((blame.fault, blame.op, *place, *extent)).encode()).hexdigest()[:8]
    return f"{''.join(filter(str.isalnum, name)) or 'model'}-{digest}"


def report_of(
    name: str, variant: str, inputs: str, difference: Difference, blame: Blame, script: str = "", cosmetic: bool = False
) -> CheckReport:
    is_crash = difference.aspect in (*_FAILURES, *DEATHS)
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
