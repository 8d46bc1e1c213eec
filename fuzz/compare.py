"""Running findings under several interpreters. They need torch only, since what runs is the reproducers."""

from collections.abc import Sequence
from contextlib import closing

from shapefuzz.isolation import Limits
from shapefuzz.reports.report import Report
from shapefuzz.reports.reproducer import DEATHS
from shapefuzz.scripts import ScriptRun, ScriptRunner

_LIMITS = Limits(seconds=300, megabytes=8192)


def run_under(python: str, reports: Sequence[Report]) -> tuple[str, list[str]]:
    """The interpreter's torch release, and for each report: fails, passes, or error."""
    with closing(ScriptRunner(python)) as runner:
        release = runner.run("", _LIMITS).torch
        return release, [_outcome(report, runner.run(report.script, _LIMITS)) for report in reports]


def _outcome(report: Report, ran: ScriptRun) -> str:
    if ran.status == 0:
        return "passes"
    return "fails" if report.aspect in DEATHS or f"{report.aspect}: expected " in ran.errors else "error"


def change(outcomes: Sequence[str]) -> str:
    """From the first interpreter to the last."""
    changes = {("passes", "fails"): "new", ("fails", "passes"): "fixed", ("fails", "fails"): "still there"}
    return "unknown" if "error" in (outcomes[0], outcomes[-1]) else changes.get((outcomes[0], outcomes[-1]), "absent")
