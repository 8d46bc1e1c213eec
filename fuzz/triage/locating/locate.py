"""Where a finding comes from, by running it again in ways that tell the suspects apart."""

from contextlib import suppress
from dataclasses import dataclass, replace

import torch
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from shapefuzz.oracles.execute.tracing import JOINED_GUARDS_ACCEPT
from shapefuzz.oracles.finding import DEATHS, Finding, Severity
from shapefuzz.oracles.judge import quietly
from shapefuzz.oracles.paths.registry import BY_NAME
from shapefuzz.oracles.properties import SHAPE
from shapefuzz.oracles.symbols.sources import FAKE_MODE
from shapefuzz.process.executor import Executor
from shapefuzz.reports.report import Report
from shapefuzz.strategies.case.source import build_inputs, build_program
from shapefuzz.strategies.model import PATHS, Case, Method, method_of, tensors_of
from shapefuzz.triage.locating import stages
from shapefuzz.triage.locating.calls import recording
from shapefuzz.triage.locating.causes import PASSING_ON, bisected_places, traced_places
from shapefuzz.triage.locating.culprit import NOBODY, Culprit, culprit, innermost
from shapefuzz.triage.locating.first_wrong import first_wrong, who_made_object
from shapefuzz.triage.locating.raised import is_plugin, raised_in
from shapefuzz.triage.locating.tables import Decomposing, wrong_lowering

# Each backend adds one component to those before it.
_DECOMPOSING = "aot_eager_decomp_partition"
_COMPONENTS = {"eager": "Dynamo", "aot_eager": "AOTAutograd", _DECOMPOSING: "a decomposition", "inductor": "inductor"}
# These properties are the result of one function.
_ANSWERED_BY = {
    JOINED_GUARDS_ACCEPT.name: (ShapeEnv, "produce_guards_expression"),
    FAKE_MODE.name: (torch._guards, "detect_fake_mode"),
}


@dataclass(frozen=True)
class Location:
    """Without a culprit, `place` still tells causes apart: a component, or the function that notices the fault.

    `former` has the places that the first release may have given.
    """

    culprit: Culprit = NOBODY
    place: str = ""
    former: tuple[str, ...] = ("",)
    backends: tuple[tuple[str, bool], ...] = ()


def _passes(case: Case, finding: Finding, executor: Executor) -> bool:
    judged = executor(case, False)
    return not judged.inconclusive and all(other.severity.rank > finding.severity.rank for other in judged.findings)


def backends_of(case: Case, finding: Finding, executor: Executor) -> tuple[tuple[str, bool], ...]:
    """Whether each backend has the bug, from the finding's own down to the first that does not."""
    if method_of(finding.path) != Method.COMPILE:
        return ()
    own = BY_NAME[finding.variant].backend or case.backend
    variant = finding.variant.replace("inductor.", "compile.")
    if variant not in BY_NAME:
        is_static = all(kind == "static" for spec in tensors_of(case.inputs) for kind in spec.dims)
        variant = "compile.static" if is_static else "compile.dynamic"
    lower = list(_COMPONENTS)[: list(_COMPONENTS).index(own if own in _COMPONENTS else "inductor")]
    tried = {own: True}
    for backend in () if BY_NAME[variant].backend else reversed(lower):
        found = executor(replace(case, variants=(variant,), backend=backend), False).findings
        tried[backend] = any((f.property_name, f.severity) == (finding.property_name, finding.severity) for f in found)
        if not tried[backend]:
            break
    return tuple(reversed(tried.items()))


def _in_trace(case: Case, finding: Finding, executor: Executor) -> Location:
    run = BY_NAME[finding.variant].prepare(case, build_program(case), case.inputs)
    with recording() as root:
        trace = run()
    side = finding.comparison.actual
    if side.stage == "replay":
        return Location(stages.who_swapped_op(root))
    makers = first_wrong(root, trace, case, finding)
    found = who_made_object(root, trace, case, finding)
    if finding.oracle == "guards" and side.call != case.inputs:
        with suppress(ArithmeticError, NameError):  # Not every guard can be worked out at the probe.
            found = stages.who_lost_guard(trace, build_inputs(side.call))
    after_others = {"twin", "earlier_traces"} & set(BY_NAME[finding.variant].parameters)
    if not found and after_others and _passes(replace(case, variants=("cached.warm",)), finding, executor):
        # The cache is right where it serves a call with its own entry.
        differs = finding.oracle == "cache" and (case.twin or any(case.earlier_traces))
        found = stages.who_merged_keys(root) if differs else NOBODY
    return Location(found or innermost(makers), former=traced_places(makers))


def _in_compiled(case: Case, finding: Finding, executor: Executor) -> Location:
    from torch._inductor.decomposition import select_decomp_table

    backends = backends_of(case, finding, executor)
    lowest = next(backend for backend, fails in backends if fails)
    place = _COMPONENTS.get(lowest, f"the backend {lowest}")
    found, ops = Culprit(place * (lowest not in _COMPONENTS)), {}
    if lowest in (_DECOMPOSING, "inductor"):
        ran = Decomposing(select_decomp_table(), case, finding.comparison.actual.call)
        found, ops = ran.wrong, ran.ops
    if lowest == "inductor":
        kept = [op for op, decomposed in ops.items() if not decomposed]
        found = wrong_lowering(kept, lambda: _passes(case, finding, executor))
    former = (place, *bisected_places(ops)) if ops or BY_NAME[finding.variant].backend else (place, "")
    return Location(found, place + (BY_NAME[finding.variant].trait or ""), former, backends)


def _wrong_result(case: Case, finding: Finding, executor: Executor) -> Location:
    side = finding.comparison.actual
    if finding.property_name in _ANSWERED_BY:
        return Location(culprit(getattr(*_ANSWERED_BY[finding.property_name])))
    if method_of(finding.path) == Method.TRACE:
        return _in_trace(case, finding, executor)
    if finding.severity != Severity.WRONG:
        return Location()
    if finding.variant == "export.decomposed":
        return Location(Decomposing(torch.export.default_decompositions().materialize(), case, side.call).wrong)
    if finding.variant == "export.saved":
        return Location(stages.who_changed_operand(case))
    if side.earlier and BY_NAME[finding.variant].trait == "disk cache":
        return Location(stages.who_served_from_disk(lambda: replace(executor, limits=None)(case, False)))
    alone = case.with_calls([side.call])
    # If it takes earlier calls, the fault is a guard that is missing, and no function can be seen to leave that out.
    if method_of(finding.path) != Method.COMPILE or (side.earlier and _passes(alone, finding, executor)):
        return Location()
    return _in_compiled(alone, finding, executor)


def _wrong_fake_kernel(case: Case, finding: Finding, executor: Executor) -> Culprit:
    """A wrong size or dtype in a fake kernel shows in later ops, and on the paths above, in many ways."""
    traced = replace(case.with_calls([finding.comparison.actual.call]), variants=("fake.static",), twin=None)
    for start in (traced.first_steps(count + 1) for count in range(len(case.steps))):
        for lower in executor(start, False).first:
            if lower.property_name in SHAPE and lower.severity == Severity.WRONG:
                return _in_trace(start, lower, executor).culprit
    return NOBODY


def location(report: Report, case: Case, finding: Finding, executor: Executor) -> Location:
    executor = replace(executor, oracles=(), paths=PATHS)
    found = Location()
    if finding.raise_site or finding.property_name in DEATHS:
        place, at_fault = raised_in(report)
        # What raises only with the dispatch cache on has been handed something wrong by that.
        found = Location(Culprit(place * (at_fault and finding.oracle != "cache")), place, (place,))
        if finding.property_name in DEATHS:
            return replace(found, place="")
    # The run may depend on its history, and then there is nothing to watch.
    with quietly(), suppress(Exception):
        found = found if finding.raise_site else _wrong_result(case, finding, executor)
        if finding.severity.rank <= Severity.CRASH.rank and (finding.raise_site or not found.culprit.name):
            kernel = _wrong_fake_kernel(case, finding, executor)
            found = replace(found, culprit=kernel) if kernel.name else found
    name = found.culprit.name
    if PASSING_ON.fullmatch(name) and not finding.raise_site and not is_plugin(name.partition(":")[0], report):
        return replace(found, culprit=NOBODY, place=name)
    return found
