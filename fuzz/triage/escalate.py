"""Showing a finding through `torch.compile` or `torch.export`, where a user would meet it.

A wrong stride or range in a trace does no harm until something relies on it, so a step that does is appended.
"""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import torch

from shapefuzz.oracles.finding import DEATHS, Finding, Severity
from shapefuzz.oracles.judge import quietly
from shapefuzz.oracles.paths.registry import BY_NAME
from shapefuzz.oracles.properties import Address, PropertyName, argument_value
from shapefuzz.process.executor import Executor
from shapefuzz.process.isolation import Limits
from shapefuzz.process.scripts import ScriptRun, own_runner
from shapefuzz.reports.public_script import PublicScript, public_scripts
from shapefuzz.strategies.case.source import EXTERNALS, build_inputs, build_program
from shapefuzz.strategies.case.syntax import BACKWARD_OF, names_in, op_name
from shapefuzz.strategies.input_kinds.layout import extent
from shapefuzz.strategies.model import Case, Input, Step, compiles, tensors_of
from shapefuzz.triage.confirm import dies_as_stated
from shapefuzz.triage.edits.programs import with_steps

_MOST_SCRIPTS = 4
# A graph must neither come from the user's cache nor stay in it. This shares the first line, to keep the numbers.
_WITHOUT_DISK_CACHES = (
    "import torch._functorch.config as a, torch._inductor.config as b; "
    "a.enable_autograd_cache = b.fx_graph_cache = False; "
)


@dataclass(frozen=True)
class Escalation:
    """A finding as users see it. If no public script fails in that way, it is the original one, with no `script`."""

    case: Case
    finding: Finding
    script: str = ""
    log: str = ""


def _relying_on(finding: Finding, value: str, real: Any) -> list[str]:
    """Expressions whose result depends on the wrong property of `value`. `real` is that value in eager."""
    if not isinstance(real, torch.Tensor):
        return [f"torch.ones(1) if {value} == {real!r} else torch.zeros(1)"]
    match finding.property_name:
        case PropertyName.STRIDE:
            # One order of dims is flat in eager and not in the trace, and the other the reverse.
            orders = [real.stride()]
            with suppress(ValueError, SyntaxError):
                orders.append(ast.literal_eval(finding.actual))
            by_stride = (sorted(range(real.dim()), key=lambda dim: -s[dim]) for s in orders if len(s) == real.dim())
            return [
                f"{value}.permute({order}).{op}(-1)" for order, op in zip(by_stride, ("view", "reshape"), strict=False)
            ]
        case PropertyName.STORAGE_OFFSET:
            return [f"{value}.as_strided({value}.size(), {value}.stride(), {value}.storage_offset())"]
        case PropertyName.STORAGE:
            return [f"{value}.add_(1)"]
        case PropertyName.SIZE:
            return [f"torch.zeros({value}.shape)"]
        case PropertyName.DTYPE:
            return [f"torch.zeros(1, dtype={value}.dtype)"]
        case PropertyName.SIZE_RANGE:
            return [f"{value} + 1 if {value}.numel() < {real.numel()} else {value}"]
    return []


def _with_consumers(case: Case, finding: Finding) -> Iterator[Case]:
    address = finding.subject
    if not address or not address.step or address.inner or address.step not in case.outputs:
        return
    with quietly():
        out = build_program(case)(*build_inputs(finding.comparison.actual.call))
    real = argument_value(Address("out", address.keys), {"out": out}, build_inputs)
    value = address.step + "".join(f"[{key!r}]" for key in address.keys[1:])
    name = next(f"v{n}" for n in range(len(case.steps) + 1) if all(step.name != f"v{n}" for step in case.steps))
    for code in _relying_on(finding, value, real):
        outputs = case.outputs if finding.property_name == PropertyName.STORAGE else (name,)
        yield replace(case, steps=(*case.steps, Step(name, code)), outputs=outputs)


def _with_larger_storage(case: Case) -> Case:
    """An input that no step reads stretches the storage, so that a read past the end gives data and no error."""
    calls = []
    for call in case.calls:
        base = next(tensors_of(call))
        room = Input("x999", (4 * extent(base) + 8,), (1,), ("static",), dtype=base.dtype, alias_of=base.name)
        calls.append((*call, room))
    return case.with_calls(calls)


def _candidates(case: Case, finding: Finding) -> Iterator[Case]:
    """Cases that may show the finding to a user."""
    if "for storage of size" in finding.detail and not case.families and any(tensors_of(case.inputs)):
        variant = finding.variant if compiles(finding.path) else "compile.static"
        yield replace(_with_larger_storage(case), variants=(variant,), twin=None)
    if compiles(finding.path):
        return
    case = replace(case.with_calls(list(dict.fromkeys([case.inputs, finding.comparison.actual.call]))), twin=None)
    # A compiled function is differentiated from outside.
    case = with_steps(case, (step for step in case.steps if op_name(step.code) != BACKWARD_OF))
    if any("unbacked" in spec.dims for spec in tensors_of(case.inputs)):
        compiling = "compile.marked"
    else:
        compiling = "compile.dynamic" if BY_NAME[finding.variant].symbolic else "compile.static"
    programs = [case, *_with_consumers(case, finding)]
    for variant in (compiling, "export.nonstrict"):
        yield from (replace(program, variants=(variant,)) for program in programs)


def _is_same_bug(original: Finding, found: Finding) -> bool:
    if original.property_name in DEATHS or found.property_name in DEATHS:
        return original.property_name == found.property_name
    if original.raise_site and found.raise_site:
        return original.raise_site.exception == found.raise_site.exception
    return found.severity.rank <= Severity.CRASH.rank


def _fails_alike(script: PublicScript, finding: Finding, ran: ScriptRun) -> bool:
    if finding.property_name in DEATHS:
        return dies_as_stated(finding.property_name, ran.status, ran.errors)
    lines = re.findall(r'repro\.py", line (\d+), in <module>', ran.errors)
    raised = finding.actual.removeprefix("raises ") if finding.raise_site else "AssertionError"
    site = finding.raise_site.exception if finding.raise_site else ""
    on_blamed_line = bool(lines) and int(lines[-1]) in script.blamed
    return ran.status == 1 and on_blamed_line and raised in ran.errors and site in ran.errors


def _seen_by_users(case: Case, finding: Finding, executor: Executor) -> list[Escalation]:
    """Wrong results first. The oracles judge each case, so that an arbitrary value never counts as a wrong one."""
    seen = [Escalation(case, finding)] if compiles(finding.path) else []
    for candidate in _candidates(case, finding):
        # Export is tried only where compiling shows nothing.
        if seen and seen[-1].case.variants != candidate.variants and not compiles(finding.path):
            break
        found = [f for f in executor(candidate, False).findings if compiles(f.path) and _is_same_bug(finding, f)]
        if found:
            seen.append(Escalation(candidate, min(found, key=lambda f: f.severity.rank)))
    return sorted(seen, key=lambda escalation: escalation.finding.severity.rank)


def _can_compile(case: Case, finding: Finding) -> bool:
    """Pausing the tracer is private API, and a plugin's Python function cannot be shown without the plugin."""
    private = any(step.region == "paused" or names_in(step.code) & EXTERNALS.keys() for step in case.steps)
    return compiles(finding.path) or not (private or case.history)


def escalate(case: Case, finding: Finding, executor: Executor, limits: Limits) -> Escalation | None:
    """None if the finding stays inside torch. Where only `make_fx` shows it, the script calls that."""
    seen = _seen_by_users(case, finding, executor) if _can_compile(case, finding) else []
    traced = [Escalation(case, finding)] if finding.path == "proxy" and not seen else []
    scripts = ((e, script) for e in seen or traced for script in public_scripts(e.case, e.finding, executor.plugins))
    for escalation, script in islice(scripts, _MOST_SCRIPTS):
        ran = own_runner().run(_WITHOUT_DISK_CACHES + script.text, limits, executor.beat)
        if _fails_alike(script, escalation.finding, ran):
            return replace(escalation, script=script.text, log=ran.errors)
    # Without a public script, only the original finding has been confirmed in a fresh process.
    return Escalation(case, finding) if seen else None
