"""A check that goes through Cases: judging them, and reducing what they show."""

import faulthandler
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from shapefuzz.checks.result import CheckReport, Fault
from shapefuzz.checks.run import CheckRun, require_compiling
from shapefuzz.oracles.finding import Finding, Severity, Side
from shapefuzz.oracles.judge import Verdict, judge, precedence
from shapefuzz.oracles.signature import Signature
from shapefuzz.process.executor import Executor
from shapefuzz.process.folders import own_compiler_cache
from shapefuzz.reports.catalogue import catalogue
from shapefuzz.reports.report import Report, report_of
from shapefuzz.reports.text import describe
from shapefuzz.strategies.availability import require_backend
from shapefuzz.strategies.model import Case
from shapefuzz.triage.blame import Reduction
from shapefuzz.triage.explain import explained
from shapefuzz.triage.known.cases import catalogued_cases
from shapefuzz.triage.known.recognise import Recogniser
from shapefuzz.triage.pipeline import identify
from shapefuzz.triage.reduce import Edit


@dataclass(frozen=True)
class CheckExecutor(Executor):
    """Runs within the user's constraints. `refine` applies a check's own rules, and `on_run` hears what is to run."""

    refine: Callable[[Verdict], None] = lambda verdict: None
    explore: bool = True
    on_run: Callable[[Case, Side], None] = lambda case, side: None

    def verdict(self, case: Case, probing: bool, announce: Callable[[Side], None] = lambda side: None) -> Verdict:
        if self.limits:  # This is a fork, whose death is a finding and needs no dump in the user's terminal.
            faulthandler.disable()

        def before_run(side: Side) -> None:
            announce(side)
            self.on_run(case, side)

        with own_compiler_cache():
            verdict = judge(case, announce=before_run, probing=probing and self.explore, admits=self.admits)
        before_run(Side("eager", "real", case.inputs))  # The rules may call the kernel.
        self.refine(verdict)
        return verdict


class Session(CheckRun):
    def __init__(self, key: str, seed: int | None, backend: str, executor: CheckExecutor) -> None:
        require_backend(backend)
        super().__init__(key, seed)
        require_compiling(backend)
        self.backend, self.executor = backend, executor
        # A bug that this release has fixed explains nothing.
        self.recogniser = Recogniser([known for known in catalogued_cases() if known.is_expected], Executor())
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
            return replace(report_of(case, finding), known=self.known_as(case, finding))
        reduction = Reduction(case, finding, self.executor, edits)
        known, _ = identify(reduction, self.recogniser, doubted=catalogue())
        report = explained(report_of(reduction.case, reduction.finding), reduction)
        return replace(report, known=known.name if known else None)

    def known_as(self, case: Case, finding: Finding) -> str | None:
        known = self.recogniser.recognise(Reduction(case, finding, self.executor))
        return known.name if known else None

    def add(self, report: Report, upstream: bool = False, location: str | None = None) -> None:
        reports = self.result.upstream if upstream else self.result.findings
        if all(report.id != other.id for other in reports):
            fields: dict[str, Any] = {**vars(report), "state": "confirmed"}
            text = describe(report) + (f"\nthe fake kernel is at {location}" if location else "")
            fault = Fault.TORCH if upstream else Fault.MODEL
            reports.append(CheckReport(**fields, location=location, fault=fault, text=text))
