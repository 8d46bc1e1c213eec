"""What a check returns or raises."""

from dataclasses import dataclass, field

from shapefuzz.oracles.finding import Severity
from shapefuzz.reports.report import Report, describe


class NoVerdict(RuntimeError):
    """No path could judge the code, so nothing is known about it."""


@dataclass
class Result:
    """`findings` are faults of the checked code and `upstream` are torch's, each worst first.

    `inconclusive` gives the reason for each variant that never reached a verdict. `ops` is filled by
    `check_subclass`: ok, unsupported, fails only when traced, specialises, or wrong.
    """

    seed: int
    findings: list[Report] = field(default_factory=list)
    upstream: list[Report] = field(default_factory=list)
    inconclusive: dict[str, str] = field(default_factory=dict)
    ops: dict[str, str] = field(default_factory=dict)
    cases: int = 0

    @property
    def failures(self) -> list[Report]:
        """The findings above `cosmetic`."""
        return [report for report in self.findings if report.severity != Severity.COSMETIC]

    def __str__(self) -> str:
        blocks = [f"{report.severity}: {report.title}\n\n{describe(report)}" for report in self.failures[:5]]
        rest = [f"also {r.severity}: {r.title}" for r in self.findings if r not in self.failures[:5]]
        rest += [f"torch's fault, {report.severity}: {report.title}" for report in self.upstream]
        rest += [f"inconclusive on {variant}: {reason}" for variant, reason in self.inconclusive.items()]
        rest.append(f"{len(self.failures)} findings above cosmetic in {self.cases} cases; repeat with seed={self.seed}")
        return "\n\n".join([*blocks, "\n".join(rest)])
