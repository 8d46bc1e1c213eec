"""A check that goes through Cases: judging them, and reducing what they show."""

import faulthandler
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from shapefuzz.checks.result import CheckReport, Fault
from shapefuzz.checks.run import CheckRun
from shapefuzz.oracles.execute.eager import Admits
from shapefuzz.oracles.finding import Finding, Severity, Side
from shapefuzz.oracles.judge import Verdict, judge, precedence
from shapefuzz.oracles.signature import Signature
from shapefuzz.process.executor import Executor
from shapefuzz.reports.catalogue import known_bug
from shapefuzz.reports.report import Report, describe, report_of
from shapefuzz.strategies.availability import require_backend
from shapefuzz.strategies.model import Case
from shapefuzz.triage.blame import Reduction
from shapefuzz.triage.reduce import Edit


@dataclass(frozen=True)
class CheckExecutor(Executor):
    """Runs within the user's constraints. `refine` applies a check's own rules, and `on_run` hears what is to run."""

    admits: Admits = lambda *_: True
    refine: Callable[[Verdict], None] = lambda verdict: None
    explore: bool = True
    on_run: Callable[[Case, Side], None] = lambda case, side: None

    def verdict(self, case: Case, probing: bool, announce: Callable[[Side], None] = lambda side: None) -> Verdict:
        if self.limits:  # This is a fork, whose death is a finding and needs no dump in the user's terminal.
            faulthandler.disable()

        def before_run(side: Side) -> None:
            announce(side)
            self.on_run(case, side)

        verdict = judge(case, announce=before_run, probing=probing and self.explore, admits=self.admits)
        before_run(Side("eager", "real", case.inputs))  # The rules may call the kernel.
        self.refine(verdict)
        return verdict


class Session(CheckRun):
    def __init__(self, key: str, seed: int | None, backend: str, executor: CheckExecutor) -> None:
        require_backend(backend)
        super().__init__(key, seed)
        self.backend, self.executor = backend, executor
        self.unreduced: dict[Signature, tuple[Case, Finding]] = {}

    def run(self, case: Case, variants: Sequence[str]) -> list[Finding]:
        case = replace(case, variants=tuple(variants), backend=self.backend)
        verdict = self.executor.verdict(case, probing=True)
        self.result.cases += 1
        for observation in verdict.observations:
            if observation.inconclusive:
                self.reasons.setdefault(observation.variant.name, observation.inconclusive)
            else:
                self.reached.add(observation.variant.name)
        found = verdict.first_findings()
        for finding in found:
            self.unreduced.setdefault(Signature.of(case, finding), (case, finding))
        return found

    def worst_first(self) -> list[tuple[Case, Finding]]:
        return sorted(self.unreduced.values(), key=lambda unreduced: precedence(unreduced[1]))

    def reduced(self, case: Case, finding: Finding, edits: Sequence[Edit]) -> Report:
        """Cosmetic findings fail nothing, so they are not worth the time."""
        if finding.severity == Severity.COSMETIC:
            return with_catalogue(report_of(case, finding))
        reduction = Reduction(case, finding, self.executor, edits)
        reduction.run()
        return with_catalogue(reduction.explained(report_of(reduction.case, reduction.finding)))

    def add(self, report: Report, upstream: bool = False, location: str | None = None) -> None:
        reports = self.result.upstream if upstream else self.result.findings
        if all(report.id != other.id for other in reports):
            fields: dict[str, Any] = {**vars(report), "state": "confirmed"}
            text = describe(report) + (f"\nthe fake kernel is at {location}" if location else "")
            fault = Fault.TORCH if upstream else Fault.MODEL
            reports.append(CheckReport(**fields, location=location, fault=fault, text=text))


def with_catalogue(report: Report) -> Report:
    """A bug that this release has fixed explains nothing."""
    bug = known_bug(report, str(torch.__version__))
    return replace(report, known=bug.key) if bug and bug.affects(str(torch.__version__)) else report
