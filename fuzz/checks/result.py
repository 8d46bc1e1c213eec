"""What a check returns or raises."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

from shapefuzz.oracles.finding import Severity
from shapefuzz.reports.report import Report
from shapefuzz.reports.text import printable

_MOST_SHOWN = 5


class NoVerdict(RuntimeError):
    """Nothing was found, but some of what was asked for could not be judged."""


class Fault(StrEnum):
    MODEL = "your code"
    TORCH = "torch"
    ARTEFACT = "the shipped artefact"
    UNKNOWN = "not known"


@dataclass(frozen=True)
class CheckReport(Report):
    """`location` is `FILE:LINE` in the user's code, `module` the submodule there, and `text` the finding as printed."""

    location: str | None = None
    module: str = ""
    fault: Fault = Fault.MODEL
    text: str = ""


@dataclass(frozen=True)
class Compared:
    """What one path was held to: the least and the greatest size of each dim, and the line that pins a dim.

    `no_verdict` counts, by reason, the further calls that could not be compared, or not in every element.
    """

    calls: int
    ranges: dict[str, tuple[int, int]]
    pinned: dict[str, str]
    no_verdict: dict[str, int]

    def __str__(self) -> str:
        ranges = [f"{name} {low}" + f" to {high}" * (high != low) for name, (low, high) in self.ranges.items()]
        lines = [f"{self.calls} calls compared; {', '.join(ranges) or 'no dim varies'}"]
        lines += [f"{name} is pinned by {site}" for name, site in self.pinned.items()]
        reasons = Counter(self.no_verdict).most_common()
        lines += [f"no verdict on {count}: {reason}" for reason, count in reasons[:_MOST_SHOWN]]
        if rest := sum(count for _, count in reasons[_MOST_SHOWN:]):
            lines.append(f"no verdict on {rest} for other reasons")
        return "\n  ".join(lines)


@dataclass
class Result:
    """`findings` fail the check, and `upstream` are faults of torch that do not. Each is worst first.

    `inconclusive` gives the reason for each variant that never reached a verdict. `ops` is filled by
    `check_subclass`: ok, unsupported, fails only when traced, specialises, or wrong. `compared` is filled by
    `check`, `check_export` and `check_steps`, and `accepted` by the first two. `notes` says what else limits the
    verdict, such as a graph break.
    """

    seed: int
    findings: list[CheckReport] = field(default_factory=list)
    upstream: list[CheckReport] = field(default_factory=list)
    inconclusive: dict[str, str] = field(default_factory=dict)
    ops: dict[str, str] = field(default_factory=dict)
    cases: int = 0
    compared: dict[str, Compared] = field(default_factory=dict)
    accepted: list[CheckReport] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def failures(self) -> list[CheckReport]:
        """The findings above `cosmetic`."""
        return [report for report in self.findings if report.severity != Severity.COSMETIC]

    def __str__(self) -> str:
        shown = self.failures[:_MOST_SHOWN]
        blocks = [f"{report.severity}: {report.title}\n\n{report.text}" for report in shown]
        rest = [f"also {report.severity}: {report.title}" for report in self.findings if report not in shown]
        rest += [f"accepted {report.id}: {report.title}" for report in self.accepted]
        rest += [f"torch's fault, {report.severity}: {report.title}" for report in self.upstream]
        rest += [f"{variant}: {compared}" for variant, compared in self.compared.items()]
        rest += [f"inconclusive on {variant}: {reason}" for variant, reason in self.inconclusive.items()]
        rest += self.notes
        rest.append(f"{len(self.failures)} findings above cosmetic in {self.cases} cases; repeat with seed={self.seed}")
        return printable("\n\n".join([*blocks, "\n".join(rest)]))
