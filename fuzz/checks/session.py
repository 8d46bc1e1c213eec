"""What the checks share: seeds, the example database, judging cases, and reducing what they show."""

import random
import sys
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import hypothesis
import torch

from shapefuzz.checks.result import CheckReport, Fault, NoVerdict, Result
from shapefuzz.oracles.execute.eager import Admits
from shapefuzz.oracles.finding import Finding, Severity, Side
from shapefuzz.oracles.judge import Verdict, judge, precedence
from shapefuzz.oracles.signature import Signature
from shapefuzz.process.executor import Executor
from shapefuzz.reports.catalogue import known_bug
from shapefuzz.reports.report import Report, describe, report_of
from shapefuzz.strategies.availability import require_backend
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.model import Case
from shapefuzz.triage.blame import Reduction
from shapefuzz.triage.reduce import Edit


@dataclass(frozen=True)
class CheckExecutor(Executor):
    """Runs in this process, within the user's constraints. `refine` applies a check's own rules to a verdict."""

    admits: Admits = lambda *_: True
    refine: Callable[[Verdict], None] = lambda verdict: None
    explore: bool = True

    def verdict(self, case: Case, probing: bool, announce: Callable[[Side], None] = lambda side: None) -> Verdict:
        verdict = judge(case, probing=probing and self.explore, admits=self.admits)
        self.refine(verdict)
        return verdict


def _profile() -> hypothesis.settings:
    return hypothesis.settings()


def example_count(max_examples: int | None, share: float) -> int:
    """By default, a share of what the Hypothesis profile in force allows."""
    if max_examples is not None and (not isinstance(max_examples, int) or max_examples < 1):
        raise UsageError(f"max_examples must be 1 or more, not {max_examples!r}")
    return max_examples or max(1, round(share * _profile().max_examples))


class CheckRun:
    """One call of a check. `key` names it in Hypothesis' example database, which keeps the seed that failed."""

    def __init__(self, key: str, seed: int | None) -> None:
        if seed is not None and type(seed) is not int:
            raise UsageError(f"seed must be an int, not {seed!r}")
        self.key = f"shapefuzz {key}".encode()
        self.database = _profile().database if seed is None else None
        self.result = Result(self._choose_seed() if seed is None else seed)
        self.rng = random.Random(self.result.seed)
        self.reached: set[str] = set()
        self.reasons: dict[str, str] = {}

    def _choose_seed(self) -> int:
        stored = [value for value in (self.database.fetch(self.key) if self.database else ()) if value.isdigit()]
        if stored or _profile().derandomize:
            return int(min(stored, default=b"0"))
        # pytest-randomly seeds `random` before each test. Looking at its state follows that, and draws nothing.
        return zlib.crc32(repr(random.getstate()).encode())

    def conclude(self, raise_exception: bool, required: str | None = None) -> Result:
        """`required` is a variant that the user asked for, so that the others cannot pass in its place."""
        __tracebackhide__ = True
        result = self.result
        result.inconclusive = {variant: why for variant, why in self.reasons.items() if variant not in self.reached}
        if not self.reached and not result.findings:
            reasons = "; ".join(f"{variant}: {why}" for variant, why in result.inconclusive.items())
            raise NoVerdict(f"no path reached a verdict ({reasons})")
        if required and required not in self.reached and not result.failures:
            raise NoVerdict(f"{required} reached no verdict: {self.reasons.get(required)}")
        for reports in (result.findings, result.upstream):
            reports.sort(key=lambda report: report.severity.rank)
        if self.database:
            (self.database.save if result.failures else self.database.delete)(self.key, str(result.seed).encode())
        if raise_exception and result.failures:
            raise AssertionError(str(result))
        if raise_exception:
            print(result, file=sys.stderr)
        return result


class Session(CheckRun):
    """A check that goes through Cases, as those of ops and subclasses do."""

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
