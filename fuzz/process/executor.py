"""Judging a case in a process of its own, where a segfault or a hang is a finding like any other."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from shapefuzz.oracles.execute.eager import Admits
from shapefuzz.oracles.failure import Failure
from shapefuzz.oracles.finding import Comparison, Finding, Severity, Side
from shapefuzz.oracles.judge import Verdict, judge
from shapefuzz.plugins import load_plugins
from shapefuzz.process.isolation import Died, HarnessError, Limits, Send, run_child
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


def is_compiled(case: Case) -> bool:
    return any(map(compiles, case.variants))
