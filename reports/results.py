"""What a campaign has to tell, and the events through which it tells it. Every report is a Listener."""

import shlex
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from shapefuzz.oracles.finding import Severity
from shapefuzz.reports.aims import AimedAt, Start
from shapefuzz.reports.report import Report

STORE_FILE = "campaign.sqlite"
Counts = Counter[tuple[str, ...]]
FAILING_STATUSES = ("new", "came back")
# A finding of these may be new, and the run could not tell.
_UNDECIDED = {"not comparable": "could not be compared under --against", "flaky": "did not fail again when repeated"}
STATUSES = (*FAILING_STATUSES, "preexisting", "not comparable", "known", "accepted", "flaky", "fixed")


@dataclass(frozen=True)
class Entry:
    report: Report
    status: str
    first_seen: str = ""
    last_seen: str = ""
    is_elsewhere: bool = False  # The run is aimed, and the finding's reduced case does not get to the target.

    def reaches(self, threshold: Severity) -> bool:
        """Either severity counts, so that showing a finding to users never makes it weigh less."""
        return min(self.report.severity.rank, self.report.shown_severity.rank) <= threshold.rank

    def fails(self, threshold: Severity) -> bool:
        return self.status in FAILING_STATUSES and self.reaches(threshold)

    def rank(self) -> tuple[object, ...]:
        """Within a status, the severe findings that a user can see come first."""
        report, severity = self.report, self.report.shown_severity.rank
        mild = severity > Severity.CRASH.rank
        first = STATUSES.index(self.status), self.is_elsewhere, mild, report.internal
        return *first, severity, not report.public_script, report.id

    @property
    def label(self) -> str:
        remarks = " (internal)" * self.report.internal + " (elsewhere)" * self.is_elsewhere
        return f"{self.status} {self.report.shown_severity}{remarks}"


@dataclass(frozen=True)
class TimelinePoint:
    """`covered` counts the arcs of torch that runs with `--coverage` have reached."""

    cpu_seconds: float
    cases: int
    findings: int
    covered: int

    @classmethod
    def of(cls, counts: Counts, findings: int, covered: int) -> "TimelinePoint":
        return cls(counts["cpu ms",] / 1000, counts["cases",], findings, covered)


@dataclass(frozen=True)
class Tally:
    """Of the cells in the last run's scope."""

    total: int = 0
    done: int = 0


class Square(NamedTuple):
    """The cells of one op and dtype, in one column, that came out alike.

    `outcome` is `agrees`, `no verdict` or the severity of a finding. `detail` is the reason for no verdict, or the id
    of the finding once it has one.
    """

    op: str
    dtype: str
    column: str
    outcome: str
    detail: str
    cells: int


@dataclass(frozen=True)
class MatrixTable:
    """`ops` has the dtypes of each."""

    ops: dict[str, list[str]]
    columns: list[str]
    squares: list[Square]


@dataclass
class Results:
    """`counts` is keyed by tuples such as `("path", "fake", "ran")`; `under` and `table` read it.

    `unproved` says what the run should have done and did not. `signal` is the one that cut it short, or 0.
    """

    folder: Path
    torch: str
    seed: int | None = None
    fail_on: Severity = Severity.CRASH
    counts: Counts = field(default_factory=Counter)
    entries: list[Entry] = field(default_factory=list)
    timeline: list[TimelinePoint] = field(default_factory=list)
    harness_errors: list[str] = field(default_factory=list)
    waiting: int = 0
    stale_baseline: list[str] = field(default_factory=list)
    coverage_by_file: dict[str, tuple[int, int]] = field(default_factory=dict)
    unproved: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # What nobody asked for by name, and the machine cannot run.
    signal: int = 0
    against: str = ""  # The torch release of `--against`.
    aimed_at: AimedAt | None = None
    starts: list[Start] = field(default_factory=list)
    cells: Tally = Tally()
    matrix: MatrixTable | None = None

    @property
    def coverage(self) -> dict[str, int]:
        """Empty unless a run on this release had `--coverage`."""
        totals = map(sum, zip(*self.coverage_by_file.values(), strict=True))
        return dict(zip(("covered_branches", "branches"), totals, strict=False))

    def total(self, *key: str) -> int:
        return self.counts[key]

    def under(self, *prefix: str) -> dict[str, int]:
        """The counts one level below `prefix`, largest first."""
        depth = len(prefix)
        rows = {key[-1]: n for key, n in self.counts.items() if len(key) == depth + 1 and key[:depth] == prefix}
        return dict(sorted(rows.items(), key=lambda row: (-row[1], row[0])))

    def table(self, name: str) -> dict[str, dict[str, int]]:
        rows: dict[str, dict[str, int]] = {}
        for key, count in sorted(self.counts.items(), key=lambda item: (item[0][:2], -item[1], item[0])):
            if key[0] == name and len(key) == 3:
                rows.setdefault(key[1], {})[key[2]] = count
        return rows

    @property
    def failing(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.fails(self.fail_on)]

    @property
    def still_failing(self) -> list[Start]:
        return [start for start in self.starts if start.outcome == Start.FAILS]

    @property
    def aim_in_words(self) -> list[str]:
        """What became of `--around`, `--diff` and `--from`."""
        labels = {entry.report.id: entry.label for entry in self.entries}
        lines = self.aimed_at.in_words() if self.aimed_at else []
        return lines + [line for start in self.starts for line in start.in_words(labels)]

    @property
    def incomplete(self) -> list[str]:
        """Why the run is no pass, even if nothing fails it."""
        undecided = [entry for entry in self.entries if entry.status in _UNDECIDED and entry.reaches(self.fail_on)]
        return [*self.unproved, *(f"{entry.report.id} {_UNDECIDED[entry.status]}" for entry in undecided)]

    def by_cause(self) -> list[list[Entry]]:
        """The findings of each cause. The first of them stands for the rest."""
        causes: dict[str, list[Entry]] = {}
        for entry in self.entries:
            causes.setdefault(entry.report.cause_key, []).append(entry)
        # With a higher threshold, the one that fails the run need not rank first.
        return [sorted(group, key=lambda entry: not entry.fails(self.fail_on)) for group in causes.values()]

    @property
    def exit_status(self) -> int:
        if self.harness_errors or self.failing or self.still_failing:
            return 2 if self.harness_errors else 1
        return 128 + self.signal if self.signal else 2 if self.incomplete else 0

    @property
    def verdict(self) -> str:
        """The exit status in words."""
        if self.harness_errors or self.failing:
            return "harness errors" if self.harness_errors else f"{len(self.failing)} new"
        if self.still_failing:
            return "still fails"
        return "cut short" if self.signal else "incomplete" if self.incomplete else "nothing new"

    @property
    def conclusion(self) -> str:
        """The verdict for people, who also see the milder findings."""
        is_of_findings = self.exit_status == 0 or (self.failing and not self.harness_errors)
        return f"{self.verdict} at or above '{self.fail_on}'" if is_of_findings else self.verdict

    def without_verdict(self) -> dict[str, dict[str, Any]]:
        """For runs and for outputs: how many there were, and the share that got no verdict, in all and by reason."""
        reasons: Counter[str] = Counter()
        for row in self.table("reason").values():
            reasons.update(row)
        runs = sum(row.get("ran", 0) for path, row in self.table("path").items() if path != "real")
        exempt = self.under("exempt output")
        outputs = self.total("outputs", "compared")
        return {
            what: {
                "total": total,
                "share": round(sum(counts.values()) / total, 4),
                "reasons": {reason: round(count / total, 4) for reason, count in counts.items()},
            }
            for what, total, counts in (("runs", runs, dict(reasons.most_common())), ("outputs", outputs, exempt))
            if total
        }

    def replay_command(self, report: Report) -> str:
        plugins = [word for plugin in report.plugins for word in ("--plugin", plugin)]
        return shlex.join(["shapefuzz", "replay", str(self.folder / "findings" / report.id / "case.json"), *plugins])

    def headline(self) -> str:
        """It counts as new what fails the run, as the verdict does."""
        statuses = Counter(entry.status for entry in self.entries)
        failing, returned = len(self.failing), sum(entry.status == "came back" for entry in self.failing)
        counts = {
            f"new ({returned} came back)" if returned else "new": failing,
            f"milder than '{self.fail_on}'": sum(statuses[status] for status in FAILING_STATUSES) - failing,
            **{status: statuses[status] for status in STATUSES if status not in FAILING_STATUSES},
        }
        findings = ", ".join(f"{count} {what}" for what, count in counts.items() if count) or "none"
        return (
            f"torch {self.torch}: {self.total('cases'):,} cases, {self.total('probes'):,} probes, "
            f"{len(self.harness_errors)} harness errors. Findings: {findings}."
        )


@dataclass(frozen=True)
class Progress:
    seconds: float
    fraction: float
    cases: int
    findings: int
    cells: tuple[int, int] | None = None  # In a sweep: those done, and all.
    seconds_left: float | None = None


@dataclass(frozen=True)
class Found:
    """Sent once the finding is safely in the store."""

    entry: Entry


@dataclass(frozen=True)
class Finished:
    results: Results


Event = Progress | Found | Finished
Listener = Callable[[Event], None]
