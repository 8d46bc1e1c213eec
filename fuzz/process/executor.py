"""Judging a case in a process of its own, where a segfault or a hang is a finding like any other."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import torch

from shapefuzz.oracles.execute.eager import Admits
from shapefuzz.oracles.failure import Failure
from shapefuzz.oracles.finding import Comparison, Finding, Severity, Side
from shapefuzz.oracles.judge import ORACLES, Verdict, judge
from shapefuzz.plugins import load_plugins
from shapefuzz.process.canary import require_working
from shapefuzz.process.isolation import Died, HarnessError, Limits, Send, run_child
from shapefuzz.reports.catalogue import catalogue
from shapefuzz.strategies.availability import require_backend
from shapefuzz.strategies.errors import UsageError, require_known
from shapefuzz.strategies.model import PATHS, Case, compiles


class HarnessFailure(Exception):
    """Our own code, or a plugin's, raised in a child process."""


@dataclass(frozen=True)
class Judged:
    """A Verdict without its tensors. `inconclusive` has the reason for each variant that gave none.

    `eager_failure` is eager's exception, if it took none of the inputs. `uncompared` says that a result differed from
    eager's at one of the case's calls, and had no element with one right value.
    """

    findings: tuple[Finding, ...]
    first: tuple[Finding, ...]
    inconclusive: dict[str, str]
    guards: tuple[str, ...] = ()
    eager_failure: Failure | None = None
    uncompared: bool = False

    @classmethod
    def of(cls, verdict: Verdict) -> "Judged":
        reasons = {o.variant.name: o.inconclusive for o in verdict.observations if o.inconclusive}
        guards = tuple(guard for observation in verdict.observations for guard in observation.guards)
        failures = [sample.real.failure for observation in verdict.observations for sample in observation.samples]
        refusal = failures[0] if failures and all(failures) else None
        samples = (sample for o in verdict.observations for sample in o.samples if sample.call in verdict.case.calls)
        uncompared = any(sample.compares_nothing for sample in samples)
        return cls(tuple(verdict.findings), tuple(verdict.first_findings()), reasons, guards, refusal, uncompared)


@dataclass(frozen=True)
class Replayed:
    """`status` is FAILS, FIXED, CHANGED if the case fails but not as stated, or ERROR if there is no verdict."""

    status: str
    reason: str
    case: Case
    finding: Finding | None = None
    is_elusive: bool = False  # It passes, but is of a known bug that does not show on every machine.


def death(how: str, side: Side) -> Finding:
    return Finding("errors", side.variant, Severity.CRASH, how, None, "returns", how, Comparison("'returns'", side))


@dataclass(frozen=True)
class Executor:
    """Judges cases with one set of options: in this process, or each in a fork if there are `limits`."""

    oracles: Collection[str] = ()
    paths: Collection[str] = PATHS
    plugins: tuple[str, ...] = ()
    limits: Limits | None = None
    beat: Callable[[], None] = lambda: None
    admits: Admits = lambda *_: True

    def verdict(self, case: Case, probing: bool, announce: Callable[[Side], None] = lambda side: None) -> Verdict:
        return judge(case, self.oracles, self.paths, announce, probing, self.admits)

    def __call__(self, case: Case, probing: bool = True) -> Judged:
        self.beat()
        if self.limits is None:
            return Judged.of(self.verdict(case, probing))

        def work(send: Send) -> None:
            load_plugins(self.plugins)
            send(Judged.of(self.verdict(case, probing, send)))

        side = Side("eager", "real", case.inputs)
        for message in list(run_child(work, self.limits, self.beat)):
            match message:
                case Side():
                    side = message
                case Judged():
                    return message
                case Died(how):
                    return Judged((death(how, side),), (death(how, side),), {})
                case HarnessError(text):
                    raise HarnessFailure(text)
        raise HarnessFailure("a child process ended without a verdict")

    def replay(self, case: Case, stated: Mapping[str, str] | None = None, probing: bool = True) -> Replayed:
        """Whether the case still fails as `stated`: the `finding` of its file, if that has one."""
        bug = catalogue().get((stated or {}).get("known", ""))
        try:
            stated = _checked_statement(stated)
            if is_compiled(case):
                require_backend(case.backend)
            require_working(case.variants, case.backend)
        except UsageError as error:
            return Replayed("ERROR", str(error), case)
        judged = self(case, probing)
        findings = (*judged.first, *judged.findings)
        for finding in findings:
            if finding.is_as_stated(stated):
                return Replayed("FAILS", _in_words(finding), case, finding)
        for variant, why in judged.inconclusive.items():
            return Replayed("ERROR", f"inconclusive on {variant}: {why}", case)
        for finding in findings:
            if finding.severity != Severity.COSMETIC:
                return Replayed("CHANGED", f"the stated failure is gone, but it is {_in_words(finding)}", case, finding)
        if (failure := judged.eager_failure) and not _is_about_refusal(stated, failure):
            message = failure.message.partition("\n")[0]
            return Replayed("ERROR", f"eager itself raises {failure.kind}: {message}", case)
        if judged.uncompared and stated.get("oracle", "values") in ("values", "guards"):
            return Replayed("ERROR", "a result differs from eager's, but no element of it has one right value", case)
        if bug and bug.is_elusive(torch.__version__):
            reason = f"it passes here, but whether this bug shows depends on {bug.depends_on}"
            return Replayed("ERROR", reason, case, is_elusive=True)
        return Replayed("FIXED", f"agrees with eager on {', '.join(case.variants)}", case)


def _checked_statement(stated: Mapping[str, str] | None) -> dict[str, str]:
    """The part of a case file's `finding` that says how the case fails."""
    checked = {}
    for key, known in (("oracle", ORACLES), ("severity", [str(severity) for severity in Severity])):
        if stated and key in stated:
            checked[key] = stated[key] if stated[key] in known else stated[key].strip().lower()
            require_known(key, checked[key], known)
    return checked


def _is_about_refusal(stated: Mapping[str, str], failure: Failure) -> bool:
    """Whether it is agreement that every path raises, as opposed to a mistake in the case."""
    if "severity" in stated:
        return stated["severity"] == Severity.LENIENT
    return failure.kind not in ("TypeError", "AttributeError", "NameError")


def _in_words(f: Finding) -> str:
    return f"{f.severity} on {f.variant} ({f.oracle}), {f.property_name}: expected {f.expected}, actual {f.actual}"


def is_compiled(case: Case) -> bool:
    return any(map(compiles, case.variants))
