"""The jobs that workers do on findings: triage, checking stored ones again, and running scripts elsewhere."""

import math
import time
from dataclasses import dataclass, field, replace
from typing import Any

from shapefuzz.campaign.messages import Elsewhere, RanAgainst, Rechecked, Reproduced
from shapefuzz.campaign.settings import Settings
from shapefuzz.campaign.watching import Watch
from shapefuzz.oracles.batching import reusing_kernels
from shapefuzz.oracles.finding import DEATHS, Comparison, Finding, Side
from shapefuzz.oracles.judge import judge
from shapefuzz.oracles.properties import PropertyName
from shapefuzz.oracles.signature import Signature
from shapefuzz.plugins import load_plugins
from shapefuzz.process.executor import Executor, is_compiled
from shapefuzz.process.isolation import HarnessError, Send, Spent
from shapefuzz.process.replaying import replay_case
from shapefuzz.process.scripts import own_runner, runner_for
from shapefuzz.reports.report import Report, report_of
from shapefuzz.strategies.case.codec import from_json, loadable
from shapefuzz.strategies.case.syntax import op_in
from shapefuzz.strategies.model import Case, path_of
from shapefuzz.triage.blame import Reduction, is_kept
from shapefuzz.triage.confirm import dies_as_stated, for_scripts
from shapefuzz.triage.known.cases import KnownCase, catalogued_cases, known_case
from shapefuzz.triage.known.recognise import Recogniser
from shapefuzz.triage.other_releases import outcome_of
from shapefuzz.triage.pipeline import Triage, Triaged, named_as
from shapefuzz.triage.unreduced import UnreducedFinding


@dataclass
class Knowledge:
    """What a run has learnt so far, for its later jobs to go by."""

    cases: list[KnownCase] = field(default_factory=list)  # Of its own findings, and of the baseline.
    findings: dict[str, tuple[Finding, ...]] = field(default_factory=dict)  # What each known case gave when it ran.
    reported: set[str] = field(default_factory=set)  # The ids that are confirmed on this torch.
    doubted: set[str] = field(default_factory=set)  # The known bugs whose next finding is reduced all the same.
    avoided: dict[str, Signature] = field(default_factory=dict)  # Of the known cases that keep firing, by their keys.
    accepted: dict[str, dict[str, Any]] = field(default_factory=dict)  # The baseline's cases, by their ids.

    def recogniser(self, settings: Settings, send: Send) -> Recogniser:
        executor = Executor(plugins=settings.plugins, limits=settings.limits, beat=lambda: send("alive"))
        catalogued = catalogued_cases() if settings.use_catalogue else []
        return Recogniser([*catalogued, *self.cases], executor, dict(self.findings))

    def news_of(self, recogniser: Recogniser) -> Reproduced:
        return Reproduced({key: found for key, found in recogniser.findings.items() if key not in self.findings})


@dataclass(frozen=True)
class TriageJob:
    """`isolated` forks for every try. After `seconds` the finding is confirmed as it is, reduced or not."""

    settings: Settings
    unreduced: UnreducedFinding
    knowledge: Knowledge = field(default_factory=Knowledge)
    isolated: bool = False
    seconds: float = math.inf

    @property
    def compiles(self) -> bool:
        return self.unreduced.expensive

    def __call__(self, send: Send) -> None:
        load_plugins(self.settings.plugins)
        recogniser, before = self.knowledge.recogniser(self.settings, send), own_runner().cpu_seconds
        with reusing_kernels():
            triaged = self._triaged(recogniser, send)
            if self.settings.target and triaged.report and not self._is_near(triaged.report):
                send(Elsewhere(triaged.id))
        send(Spent(own_runner().cpu_seconds - before))
        send(self.knowledge.news_of(recogniser))
        send(triaged)

    def _is_near(self, report: Report) -> bool:
        """Whether the reduced case still gets to the target. The step that did may have had no part in the finding."""
        if report.aspect in DEATHS or not (case := loadable(report.case)):
            return True
        # A function that cannot be called with these arguments runs no statement.
        if report.cause and self.settings.target and self.settings.target.ops.get(report.op) == 0:
            return True
        watch = Watch((), self.settings.target)
        with watch.on(None):
            verdict = judge(case, probing=False)
        reached = watch.reached(None, verdict, None)
        return bool(reached and reached.is_near)

    def _triaged(self, recogniser: Recogniser, send: Send) -> Triaged:
        signature = self.unreduced.signature
        knowledge = self.knowledge
        triage = Triage(recogniser, self.settings.limits, knowledge.reported, knowledge.doubted, knowledge.accepted)
        if (known := recogniser.by_signature(signature)) and known.name not in knowledge.doubted:
            return triage.as_known(known, signature)
        if reduction := self._seen_again(send):
            return triage(reduction)
        if self.unreduced.is_from_earlier_run:  # Torch or a plugin may have been fixed since.
            return Triaged("")
        report = unrepeatable(from_json(self.unreduced.case), signature)
        elusive = next((known for known in recogniser.covering(signature) if known.is_elusive), None)
        report = named_as(report, elusive) if elusive else report
        return Triaged(report.id, report)

    def _seen_again(self, send: Send) -> Reduction | None:
        deadline, unreduced, signature = time.monotonic() + self.seconds, self.unreduced, self.unreduced.signature
        forking = replace(self.settings.executor, beat=lambda: send("alive"))
        if signature.property_name == PropertyName.HANG and not self.isolated:
            # Each try takes the whole limit. The script gets the full one, and if it ends, the job is done again.
            forking = replace(forking, limits=self.settings.limits.shortened())
        case = from_json(unreduced.case)
        after_others = replace(case, history=tuple(filter(None, map(loadable, unreduced.earlier))))
        for candidate in filter(None, dict.fromkeys((loadable(unreduced.sliced), case, after_others))):
            # A fork for each try costs more than most tries do, so it is kept for when state or death is in play.
            careful = self.isolated or signature.property_name in DEATHS or bool(candidate.history)
            executor = forking if careful else replace(forking, limits=None)
            # A finding that a store of an older release holds lacks the probe that showed it.
            for finding in executor(candidate, unreduced.sliced is None).findings:
                if _is_the_same(signature, Signature.of(candidate, finding)):
                    reduction = Reduction(candidate, finding, executor)
                    reduction.deadline = deadline
                    return reduction
        return None


def _is_the_same(seen: Signature, again: Signature) -> bool:
    """An error from C++ is put down to its caller, and torch makes a graph's first call by way of other functions."""
    sites = seen.raise_site, again.raise_site
    is_alike = sites[0] and sites[1] and sites[0].exception == sites[1].exception
    return is_kept(replace(seen, raise_site=again.raise_site) if is_alike else seen, again)


def unrepeatable(case: Case, signature: Signature) -> Report:
    variant = next((v for v in case.variants if path_of(v) == signature.path), case.variants[0])
    step = next((step.name for step in case.steps if op_in(case, step.code) == signature.op), None)
    finding = Finding(
        signature.oracle, variant, signature.severity, signature.property_name, step, "the same verdict every time",
        "seen once, and not again in a fresh process", Comparison("None", Side("eager", "real", case.inputs)),
        signature.raise_site, signature.message,
    )  # fmt: skip
    report = report_of(case, finding)
    return replace(report, id=f"flaky-{report.id}")


@dataclass(frozen=True)
class RecheckJob:
    """Whether stored or accepted findings still fail. `cases` holds the id and the case of each."""

    settings: Settings
    cases: tuple[tuple[str, dict[str, Any]], ...]
    knowledge: Knowledge = field(default_factory=Knowledge)
    isolated: bool = False

    @property
    def compiles(self) -> bool:
        return any(is_compiled(case) for _, data in self.cases if (case := loadable(data)))

    def __call__(self, send: Send) -> None:
        load_plugins(self.settings.plugins)
        # A stored hang must not use up a short run. A finding whose case is cut short stays as it is.
        limits, seconds = self.settings.limits, self.settings.seconds or math.inf
        limits = replace(limits, seconds=min(limits.seconds, max(3, seconds / 20)))
        # The catalogue alone, which may have grown since a finding was stored.
        recogniser = replace(self.knowledge, cases=[]).recogniser(self.settings, send)
        executor = replace(recogniser.executor, limits=limits)
        for identifier, data in self.cases:
            case = loadable(data)
            if not case or (replayed := replay_case(executor, case, data.get("finding"))).status == "ERROR":
                continue
            finding = replayed.finding
            if finding and finding.property_name == PropertyName.HANG and limits != self.settings.limits:
                continue
            if not finding:
                send(Rechecked(identifier))
            elif replayed.status == "FAILS":
                known = recogniser.recognise(Reduction(case, finding, recogniser.executor))
                failing = known_case(identifier, data, case, finding), finding
                send(Rechecked(identifier, failing, known.name if known else None))
            else:
                send(Rechecked(identifier, instead=UnreducedFinding.of(case, finding, [])))
        send(self.knowledge.news_of(recogniser))


@dataclass(frozen=True)
class CompareJob:
    """Runs a new finding's script under the interpreter of `--against`."""

    settings: Settings
    report: Report
    isolated: bool = False
    compiles = False

    def __call__(self, send: Send) -> None:
        assert self.settings.against
        limits = for_scripts(self.settings.limits)
        ran = runner_for(self.settings.against).run(self.report.script, limits, lambda: send("alive"))
        outcome = outcome_of(self.report, ran)
        if outcome == "error" and any(dies_as_stated(how, ran.status, ran.errors) for how in ("hang", "out of memory")):
            send(HarnessError(f"the script of {self.report.id} ran out of time or memory under --against"))
        send(RanAgainst(self.report.id, outcome))
