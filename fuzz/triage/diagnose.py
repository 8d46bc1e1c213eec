"""What a maintainer asks of a confirmed finding: how a user sees it, where it is, and which others share its cause."""

import cProfile
from dataclasses import replace
from pathlib import Path

from shapefuzz.oracles.finding import DEATHS, Severity
from shapefuzz.oracles.properties import PropertyName
from shapefuzz.oracles.signature import Signature
from shapefuzz.process.isolation import Limits
from shapefuzz.process.scripts import own_runner
from shapefuzz.process.warm_up import warm_up
from shapefuzz.reports.headline import headline
from shapefuzz.reports.report import Report
from shapefuzz.reports.reproducer import reproducer
from shapefuzz.reports.text import portable
from shapefuzz.strategies.model import PATHS, Method, compiles, method_of
from shapefuzz.triage.blame import Reduction
from shapefuzz.triage.confirm import for_scripts
from shapefuzz.triage.escalate import escalate
from shapefuzz.triage.locating.causes import cause_in, cause_of
from shapefuzz.triage.locating.culprit import function_name
from shapefuzz.triage.locating.locate import backends_of, location
from shapefuzz.triage.locating.raised import is_plugin


def _patch_at_fault(report: Report, measured: str, reduction: Reduction, limits: Limits) -> str:
    """If the script passes without one plugin, that plugin has changed torch: the function of it that takes longest."""
    for plugin in (plugin for plugin in report.plugins if plugin.endswith(".py")):
        if measured.startswith(f"{Path(plugin).name}:") or report.aspect in DEATHS:
            return ""
        others = [other for other in report.plugins if other != plugin]
        script = reproducer(reduction.case, reduction.finding, "", others, limits.seconds)
        if own_runner().run(script, for_scripts(limits), reduction.executor.beat).status != 0:
            continue
        with cProfile.Profile() as profile:
            replace(reduction.executor, limits=None)(reduction.case)
        ran = [row for row in profile.getstats() if getattr(row.code, "co_filename", "") == plugin]
        longest = max(ran, key=lambda row: row.totaltime, default=None)
        return function_name(plugin, getattr(longest.code, "co_name", "")) if longest else Path(plugin).name
    return ""


def located(report: Report, reduction: Reduction, limits: Limits) -> Report:
    case, finding = reduction.case, reduction.finding
    found = location(report, case, finding, reduction.executor)
    signature = replace(report.signature, any_op=Signature.of(case, finding).any_op)

    def cause_at(place: str) -> str:
        return cause_of(signature, place, is_plugin(place.partition(":")[0], report))

    patch, at_fault = _patch_at_fault(report, found.former[0], reduction, limits), found.culprit.name
    if is_plugin(at_fault.partition(":")[0], report):
        cause = cause_at(at_fault)
    else:
        at_fault = patch or at_fault
        cause = (not patch and cause_in(found.culprit)) or cause_at(at_fault or found.place)
    former = {cause_at(place) for place in ([patch] if patch else found.former)} - {cause}
    return replace(
        report, at_fault=at_fault, root_cause=cause, former_names=tuple(sorted(former)), backends=found.backends,
        headline=headline(case, finding),
    )  # fmt: skip


def made_public(report: Report, reduction: Reduction, limits: Limits) -> Report:
    case, finding = reduction.case, reduction.finding
    if finding.severity.rank > Severity.CRASH.rank or finding.property_name == PropertyName.HANG:
        return report
    if method_of(finding.path) != Method.TRACE and not compiles(finding.path):
        return report  # Users meet it in eager mode.
    warm_up(compiled=True)
    executor = replace(reduction.executor, oracles=(), paths=PATHS)
    seen = escalate(case, finding, executor, for_scripts(limits))
    if seen is None:
        return replace(report, internal=True)
    if not compiles(seen.finding.path):
        # With no script, users of `torch.compile` can see it, but nothing short shows that.
        return replace(
            report, public_script=seen.script, internal=bool(seen.script), log=portable(seen.log) or report.log
        )
    # A crash that turns into a wrong result is told as the wrong result.
    told = (seen.case, seen.finding) if finding.raise_site and not seen.finding.raise_site else (case, finding)
    return replace(
        report,
        headline=headline(*told, seen.finding.path),
        seen_as=seen.finding.severity,
        public_script=seen.script,
        log=portable(seen.log) or report.log,
        backends=(seen.case is case and report.backends) or backends_of(seen.case, seen.finding, executor),
    )
