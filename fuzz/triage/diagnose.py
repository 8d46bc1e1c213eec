"""What a maintainer asks of a confirmed finding: how a user sees it, where it is, and which others share its cause."""

import cProfile
import hashlib
import io
import re
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path

import torch

from shapefuzz.oracles.execute.tracing import JOINED_GUARDS_ACCEPT
from shapefuzz.oracles.finding import DEATHS, Finding, Severity
from shapefuzz.oracles.paths.registry import BY_NAME
from shapefuzz.oracles.signature import Signature
from shapefuzz.process.executor import Executor
from shapefuzz.process.isolation import Limits
from shapefuzz.process.scripts import own_runner
from shapefuzz.process.warm_up import warm_up
from shapefuzz.reports.catalogue import catalogue, known_bug
from shapefuzz.reports.headline import headline
from shapefuzz.reports.report import Report, portable
from shapefuzz.reports.reproducer import reproducer
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.strategies.model import PATHS, Case, Method, compiles, method_of
from shapefuzz.triage.blame import Reduction
from shapefuzz.triage.confirm import for_scripts, named_as
from shapefuzz.triage.escalate import can_escalate, escalate
from shapefuzz.triage.first_wrong import first_wrong, function_name

# Each backend adds one component to those before it.
_COMPONENTS = {"eager": "Dynamo", "aot_eager": "AOTAutograd", "aot_eager_decomp_partition": "a decomposition"}
_FRAME = re.compile(r'File "([^"<]+)", line \d+,? in (\S+)')
# These serve many ops, so they do not tell one cause from another.
_SHARED = re.compile(
    r".*[:.](__torch_\w+__|_dispatch_impl|_call_impl|run_node|apply|forward|_engine_run_backward|_ref|constructors"
    r"|\w+_magic_impl|multi_device_op_\w+)"
)


def _raised_in(report: Report) -> str:
    """Read off the traceback of the script. A death lists its innermost frame first."""
    frames = [(file, name) for file, name in _FRAME.findall(report.log) if file != "repro.py"]
    if report.aspect in DEATHS:
        frames = [(file, name) for file, name in frames if file.startswith("torch/") or _is_plugin(file, report)]
        return _frame_name(*frames[0]) if frames else ""
    site = "".join(report.cause.split()[2:3])
    at = max((position for position, (_, name) in enumerate(frames) if name == site), default=len(frames))
    if in_plugins := [frame for frame in frames[at:] if _is_plugin(frame[0], report)]:
        return _frame_name(*in_plugins[-1])
    if site == "_call_impl":  # A graph has raised as it ran, and the traceback does not say what made it wrong.
        return ""
    return _frame_name(*frames[at]) if at < len(frames) else site


def _is_plugin(file: str, report: Report) -> bool:
    return Path(file).name in {Path(plugin).name for plugin in report.plugins}


def _frame_name(file: str, name: str) -> str:
    return f"{file if file.startswith('torch/') else Path(file).name}:{name}"


def _still_fails(case: Case, finding: Finding, executor: Executor) -> bool:
    return any(other.severity.rank <= finding.severity.rank for other in executor(case, False).findings)


def _backends(case: Case, finding: Finding, executor: Executor) -> dict[str, bool]:
    """Whether each backend has the bug. Inductor is too slow to be tried for this alone."""
    if method_of(finding.path) != Method.COMPILE:
        return {}
    if fixed := BY_NAME[finding.variant].backend:
        return {fixed: True}
    alone = replace(case, variants=(finding.variant,))
    tried = {b: b == case.backend or _still_fails(replace(alone, backend=b), finding, executor) for b in _COMPONENTS}
    return {**tried, case.backend: True}


def _bisected(case: Case, finding: Finding, executor: Executor) -> str:
    """The part of inductor, and the pass, decomposition or lowering in it."""
    from torch._inductor.compiler_bisector import CompilerBisector

    # The bisector counts what happens in this process.
    here = replace(executor, limits=None)
    with redirect_stdout(io.StringIO()):
        found = CompilerBisector.do_bisect(lambda: not _still_fails(case, finding, here))
    if not found:
        return ""
    parts = (
        _COMPONENTS.get(found.backend, found.backend) if not found.subsystem else found.subsystem,
        found.debug_info,
    )
    return " ".join(dict.fromkeys(filter(None, parts)))


def measured_function(report: Report, case: Case, finding: Finding, executor: Executor) -> str:
    """The function at fault; or for a compiled result, the component. Empty where neither can be measured."""
    if finding.raise_site or finding.property_name in DEATHS:
        return _raised_in(report)
    if finding.property_name == JOINED_GUARDS_ACCEPT.name:  # The property is that function's result.
        return "torch/fx/experimental/symbolic_shapes.py:ShapeEnv.produce_guards_expression"
    if method_of(finding.path) == Method.TRACE and finding.comparison.actual.stage == "trace":
        with suppress(Exception):  # The trace may depend on its history, and then there is nothing to watch.
            return first_wrong(case, finding)
    # After earlier calls, the fault is a guard that is missing, and no component can be seen to leave it out.
    at_first_call = not finding.comparison.actual.earlier
    if method_of(finding.path) != Method.COMPILE or finding.severity != Severity.WRONG or not at_first_call:
        return ""
    if report.known and (listed := catalogue()[report.known].at_fault):
        return listed  # Bisecting takes a dozen compiles, and would say less.
    failing = [backend for backend, fails in _backends(case, finding, executor).items() if fails]
    if failing and failing[0] in ("eager", "aot_eager"):
        return _COMPONENTS[failing[0]]
    by_user = failing and failing[0] not in (*_COMPONENTS, "inductor")
    return f"the backend {failing[0]}" if by_user else _bisected(case, finding, executor)


def _patch_at_fault(report: Report, reduction: Reduction, limits: Limits) -> str:
    """If the script passes without one plugin, that plugin has changed torch: the function of it that takes longest."""
    for plugin in (plugin for plugin in report.plugins if plugin.endswith(".py")):
        others = [other for other in report.plugins if other != plugin]
        script = reproducer(reduction.case, reduction.finding, "", others, limits.seconds)
        if own_runner().run(script, for_scripts(limits), reduction.executor.beat).status != 0:
            continue
        if report.at_fault.startswith(f"{Path(plugin).name}:") or report.aspect in DEATHS:
            return ""
        with cProfile.Profile() as profile:
            replace(reduction.executor, limits=None)(reduction.case)
        ran = [row for row in profile.getstats() if getattr(row.code, "co_filename", "") == plugin]
        longest = max(ran, key=lambda row: row.totaltime, default=None)
        return function_name(plugin, getattr(longest.code, "co_name", "")) if longest else Path(plugin).name
    return ""


def cause_of(signature: Signature, at_fault: str, patched: bool = False) -> str:
    """The key that findings of one cause share. Where the function is unknown, or serves all ops, the op counts."""
    is_function = ":" in at_fault and not _SHARED.fullmatch(at_fault)
    op = "" if signature.any_op else signature.op.removesuffix("_")
    kinds = [trait for trait in signature.traits if trait in FAMILIES or trait.startswith("uses ")]
    if patched or (is_function and not signature.raise_site and not FAMILIES.keys() & kinds):
        facts = []
    elif is_function and signature.raise_site:
        # One function notices an unbound symbol, but each op has to see to its own.
        own = op if signature.oracle in ("unbacked", "specialisation") else ""
        facts = [signature.raise_site.exception, signature.message, own]
    else:
        facts = [signature.property_name, signature.severity, signature.message, op, *kinds]
    name = re.sub(r"\W+", "_", at_fault.rpartition(":")[2] if is_function or patched else op or signature.oracle)
    return f"{name.strip('_') or 'op'}@{hashlib.sha256('|'.join([at_fault, *facts]).encode()).hexdigest()[:8]}"


def located(report: Report, reduction: Reduction, limits: Limits, use_catalogue: bool) -> Report:
    case, finding = reduction.case, reduction.finding
    report = replace(report, at_fault=measured_function(report, case, finding, reduction.executor))
    at_fault = _patch_at_fault(report, reduction, limits) or report.at_fault
    patched = _is_plugin(at_fault.partition(":")[0], report)
    signature = replace(report.signature, any_op=Signature.of(case, finding).any_op)
    report = replace(
        report, at_fault=at_fault, root_cause=cause_of(signature, at_fault, patched), headline=headline(case, finding)
    )
    bug = known_bug(report, torch.__version__) if use_catalogue and not report.known else None
    return named_as(report, bug.key) if bug and bug.affects(torch.__version__) else report


def made_public(report: Report, reduction: Reduction, limits: Limits) -> Report:
    case, finding = reduction.case, reduction.finding
    if finding.severity.rank > Severity.CRASH.rank or finding.property_name == "hang":
        return report
    if method_of(finding.path) != Method.TRACE and not compiles(finding.path):
        return report  # Users meet it in eager mode.
    if not can_escalate(case, finding):
        return replace(report, internal=True)
    warm_up(compiled=True)
    executor = replace(reduction.executor, oracles=(), paths=PATHS)
    seen = escalate(case, finding, executor, for_scripts(limits))
    if seen is None:
        return replace(report, internal=True)
    if not compiles(seen.finding.path):
        return report  # Users can see it, but no short script shows that.
    # A crash that turns into a wrong result is told as the wrong result.
    told = (seen.case, seen.finding) if finding.raise_site and not seen.finding.raise_site else (case, finding)
    return replace(
        report,
        headline=headline(*told, seen.finding.path),
        seen_as=seen.finding.severity,
        public_script=seen.script,
        log=portable(seen.log) or report.log,
        backends=tuple(_backends(seen.case, seen.finding, executor).items()),
    )
