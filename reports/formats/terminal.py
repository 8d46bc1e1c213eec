"""The terminal: a live bar where there is one, and plain lines where there is not."""

import os
import re
import sys
from collections import Counter
from datetime import timedelta

from rich.console import Console
from rich.padding import Padding
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar
from rich.syntax import Syntax
from rich.text import Text

from shapefuzz.oracles.finding import Severity
from shapefuzz.reports.catalogue import catalogue
from shapefuzz.reports.formats.summary import family_rates
from shapefuzz.reports.report import Report
from shapefuzz.reports.results import Entry, Event, Finished, Found, Progress, Results
from shapefuzz.reports.text import comparison_lines, marked_program, printable

SECONDS_BETWEEN_LINES = 30
_STYLES = {"new": "bold red", "came back": "bold red", "flaky": "yellow"}


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """The reader has gone, as `head` does. The reports and the exit status still have to come."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def console() -> Console:
    return _Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def heading(entry: Entry) -> Text:
    report = entry.report
    label = (entry.label, _STYLES.get(entry.status, "dim"))
    return Text.assemble(label, " ", printable(report.shown_title), (f"  {report.id}", "dim"))


def print_report(out: Console, report: Report) -> None:
    program = printable(re.sub(r"\n+", "\n", report.public_script).strip() or marked_program(report))
    if out.is_terminal:
        code = Syntax(program, "python", theme="ansi_dark", background_color="default", word_wrap=True)
        out.print(Padding(code, (0, 0, 0, 4)), soft_wrap=False)
    else:
        out.print("\n".join(f"    {line}" for line in program.split("\n")))
    for line in comparison_lines(report):
        out.print(f"  {printable(line)}")
    if (bug := catalogue().get(report.known or "")) is not None:
        out.print(f"  catalogue: {bug.title} ({bug.url or 'no report found'})")
        if bug.at_fault and not report.at_fault:
            out.print(f"  at fault: {bug.at_fault}")


def _has_a_line(entry: Entry) -> bool:
    return entry.status not in ("known", "accepted") and entry.report.severity != Severity.COSMETIC


def print_results(out: Console, results: Results, everything: bool = False) -> None:
    """What fails the run in full, other news as a line, and the rest as a count or, with `everything`, a line."""
    counted: Counter[str] = Counter()
    out.print()
    causes = results.by_cause()
    failing = [group for group in causes if group[0].fails(results.fail_on)]
    for entry in (entry for group in reversed(causes) if group not in failing for entry in group):
        if everything or _has_a_line(entry):
            out.print(heading(entry))
        else:
            counted[entry.status if entry.status != "new" else "cosmetic"] += 1
    # What fails the run comes last, where a reader of the log looks first.
    for first, *rest in reversed(failing):
        out.print()
        out.print(heading(first))
        print_report(out, first.report)
        if rest:
            out.print(printable(f"  same cause: {', '.join(f'{e.report.op} ({e.report.id})' for e in rest)}"))
        out.print(f"  draft: {results.folder / 'findings' / first.report.id / 'issue.md'}")
        out.print(f"  replay: {results.replay_command(first.report)}")
    for error in results.harness_errors[:3]:
        out.print(f"\nharness error (a bug in shapefuzz or a plugin, not in torch):\n{printable(error)}", style="red")
    out.print()
    if counted:
        listed = ", ".join(f"{count} {what}" for what, count in counted.items())
        out.print(f"Not listed: {listed}. `shapefuzz show {results.folder}` lists all.")
    if rates := [f"{family} {row['verdict_rate']:.0%}" for family, row in family_rates(results).items()]:
        out.print(f"Subclass cases with a verdict: {', '.join(rates)}")
    for what, row in results.without_verdict().items():
        reasons = "".join(f"; {reason}: {share:.1%}" for reason, share in list(row["reasons"].items())[:3])
        out.print(printable(f"No verdict on {row['share']:.1%} of {row['total']:,} {what}{reasons}"))
    for stale in results.stale_baseline:
        out.print(f"baseline: {printable(stale)} no longer fails and can be removed", style="yellow")
    if results.coverage:
        covered, branches = results.coverage.values()
        out.print(f"coverage: {covered:,} of {branches:,} branches ({covered / branches:.1%})")
    for line in results.aim_in_words:
        out.print(printable(line))
    if results.cells.done:
        out.print(f"Cells: {results.cells.done:,} of {results.cells.total:,} done.")
    if results.waiting:
        out.print(f"{results.waiting} findings await triage; run again on this folder to go on.")
    for reason in results.left_out:
        out.print(f"Left out: {reason}.", style="yellow")
    for reason in results.incomplete:
        out.print(f"Incomplete: {printable(reason)}.", style="red")
    out.print(results.headline(), style="bold")
    seed = "" if results.seed is None else f"Seed {results.seed}. "
    out.print(f"{seed}Result: {results.conclusion}. Report: {results.folder / 'report.html'}")


class Terminal:
    def __init__(self) -> None:
        self.out = console()
        self.last_line = 0.0
        # No refresh thread: the coordinator forks.
        columns = BarColumn(), TextColumn("{task.description}")
        self.bar = Bar(
            *columns, console=self.out, transient=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
        )
        self.task = self.bar.add_task("starting", total=1)

    def __call__(self, event: Event) -> None:
        match event:
            case Progress(seconds, fraction, cases, findings, cells, seconds_left):
                work = "{:,} of {:,} cells".format(*cells) if cells else f"{cases:,} cases"
                line = f"{seconds:.0f}s, {work}, {findings} findings"
                line += f", about {timedelta(seconds=round(seconds_left))} left" if seconds_left else ""
                if self.out.is_terminal:
                    self.bar.start()
                    self.bar.update(self.task, completed=fraction, description=line, refresh=True)
                elif seconds - self.last_line >= SECONDS_BETWEEN_LINES:
                    self.last_line = seconds
                    self.out.print(line)
            case Found(entry) if _has_a_line(entry):
                self.out.print(heading(entry))
            case Finished(results):
                self.close()
                print_results(self.out, results)

    def close(self) -> None:
        if self.bar.live.is_started:
            self.bar.stop()
