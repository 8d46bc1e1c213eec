"""Confirming a finding: its script has to fail as stated, in a fresh process that has only imported torch."""

import re
import signal
from dataclasses import replace

from shapefuzz.oracles.finding import DEATHS
from shapefuzz.plugins import module_name
from shapefuzz.process.executor import HarnessFailure
from shapefuzz.process.isolation import Limits
from shapefuzz.process.scripts import own_runner
from shapefuzz.reports.report import Report, report_of
from shapefuzz.reports.reproducer import reproducer, without_plugins
from shapefuzz.reports.text import portable
from shapefuzz.triage.blame import Reduction
from shapefuzz.triage.explain import explained

_BROKEN_SCRIPT = re.compile(r'repro\.py", line \d+.*\n(    .*\n)*(NameError|SyntaxError|IndentationError): ')


def dies_as_stated(how: str, status: int, errors: str) -> bool:
    timed_out, killed = "Timeout (" in errors, status == -signal.SIGKILL and "Timeout" not in errors
    segfault = -status in (signal.SIGSEGV, signal.SIGBUS)
    return {
        "hang": timed_out,
        "segfault": segfault,
        "abort": status < 0 and not segfault and -status not in (signal.SIGKILL, signal.SIGALRM),
        "out of memory": killed or (status != 0 and "MemoryError" in errors),
        "exit": status > 0 and not timed_out and "Traceback" not in errors,
    }[how]


def has_stated_exception(report: Report, errors: str) -> bool:
    """True of a finding that is no exception."""
    return report.cause.partition(" ")[0] in errors


def fails_as_stated(report: Report, status: int, errors: str) -> bool:
    if report.aspect in DEATHS:
        return dies_as_stated(report.aspect, status, errors)
    stated = f"{report.aspect}: expected "
    if report.aspect.endswith("values"):
        return status == 1 and stated in errors
    same_result = stated in errors and f", actual {report.actual}\n" in errors
    return status == 1 and same_result and has_stated_exception(report, errors)


def for_scripts(limits: Limits) -> Limits:
    """These only guard the machine: a script has to fail by itself, and not for a limit that plain Python lacks."""
    return Limits(limits.seconds + 60, 4 * limits.megabytes)


def with_script(reduction: Reduction, limits: Limits) -> Report:
    report, plugins = report_of(reduction.case, reduction.finding), reduction.executor.plugins
    script = reproducer(reduction.case, reduction.finding, report.title, plugins, limits.seconds)
    return replace(report, script=script, plugins=plugins)


def _noting_plugins(report: Report, reduction: Reduction, limits: Limits) -> Report:
    """A case that passes without the plugins says so, or a replay without them would call it fixed."""
    if not report.plugins:
        return report
    if own_runner().run(without_plugins(report.script), for_scripts(limits), reduction.executor.beat).status != 0:
        return report
    stated = {**report.case["finding"], "plugins": ",".join(map(module_name, report.plugins))}
    return replace(report, case={**report.case, "finding": stated})


def confirmed(reduction: Reduction, limits: Limits) -> Report:
    """The report, whose state says whether its script has failed as stated."""
    report = explained(with_script(reduction, limits), reduction)
    if reduction.cut_short:
        report = replace(report, detail=f"Time ran out; `shapefuzz reduce` makes this case smaller.\n{report.detail}")
    ran = own_runner().run(report.script, for_scripts(limits), reduction.executor.beat)
    if fails_as_stated(report, ran.status, ran.errors):
        return replace(_noting_plugins(report, reduction, limits), state="confirmed", log=portable(ran.errors))
    ending = "".join(ran.errors.strip().splitlines()[-1:])
    if _BROKEN_SCRIPT.search(ran.errors):
        # As a flaky finding it would fail nothing, though it was never tried.
        raise HarnessFailure(f"the script of {report.title} cannot run: {ending}")
    return replace(report, detail=f"In a fresh process the script exits with {ran.status}. {ending}\n{report.detail}")
