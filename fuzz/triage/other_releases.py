"""Running findings' scripts under other interpreters, for `--against` and `compare`."""

from collections.abc import Iterable, Sequence
from contextlib import closing

from shapefuzz.oracles.failure import RaiseSite
from shapefuzz.oracles.finding import DEATHS
from shapefuzz.process.canary import DYNAMO_SCRIPT
from shapefuzz.process.isolation import Limits
from shapefuzz.process.scripts import Interpreter, ScriptRun, ScriptRunner, runner_for
from shapefuzz.reports.report import Report
from shapefuzz.reports.reproducer import plugin_lines
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.model import compiles
from shapefuzz.triage.confirm import dies_as_stated, has_stated_exception

_LIMITS = Limits(seconds=300, megabytes=8192)


def require_dynamo_under(runner: ScriptRunner, variants: Iterable[str]) -> None:
    """Without it every script would pass. A broken C++ compiler makes them meet an error, which is no pass."""
    if any(map(compiles, variants)) and (ran := runner.run(DYNAMO_SCRIPT, _LIMITS)).status != 0:
        raise UsageError(f"under {runner.python}, {_last_line(ran)}")


def _last_line(ran: ScriptRun) -> str:
    return ran.errors.strip().rpartition("\n")[2]


def run_under(python: str, reports: Sequence[Report]) -> tuple[str, list[str]]:
    """The interpreter's torch release, and for each report: fails, passes, or error."""
    with closing(ScriptRunner(python)) as runner:
        require_dynamo_under(runner, [report.variant for report in reports])
        release = runner.run("", _LIMITS).torch
        return release, [outcome_of(report, runner.run(report.script, _LIMITS)) for report in reports]


def release_under(interpreter: Interpreter, plugins: Sequence[str]) -> str:
    """The interpreter's torch release. It has to be able to load the plugins, or no script could pass there."""
    ran = runner_for(interpreter).run("\n".join(["import importlib, sys", *plugin_lines(plugins, "")]), _LIMITS)
    if ran.status != 0:
        raise UsageError(f"{interpreter.python} cannot load the plugins: {_last_line(ran)}")
    return ran.torch + " without the diff" * bool(interpreter.sources)


def outcome_of(report: Report, ran: ScriptRun) -> str:
    if ran.status == 0:
        return "passes"
    if report.aspect in DEATHS:
        return "fails" if dies_as_stated(report.aspect, ran.status, ran.errors) else "error"
    is_alike = f"{report.aspect}: expected " in ran.errors and has_stated_exception(report, ran.errors)
    return "fails" if is_alike and _is_from_the_same_place(report, ran.errors) else "error"


def _is_from_the_same_place(report: Report, errors: str) -> bool:
    """Another release may have renamed the function or reworded the message, but seldom both."""
    site = RaiseSite.parse(report.cause)
    function = site.function if site else ""
    return bool(function and f", in {function}\n" in errors) or all(word in errors for word in report.gist.split())


def change(outcomes: Sequence[str]) -> str:
    """From the first interpreter to the last."""
    changes = {("passes", "fails"): "new", ("fails", "passes"): "fixed", ("fails", "fails"): "still there"}
    return "unknown" if "error" in (outcomes[0], outcomes[-1]) else changes.get((outcomes[0], outcomes[-1]), "absent")
