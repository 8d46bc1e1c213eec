"""The jobs that workers do."""

import hashlib
import math
import time
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import torch

from shapefuzz.aim.index import Example, functions_called
from shapefuzz.aim.steering import Steering
from shapefuzz.campaign.coverage import Tracer
from shapefuzz.campaign.messages import Called, Ran, RanAgainst, Reached, Rechecked, Running, Triaged, statistics_of
from shapefuzz.campaign.settings import Settings
from shapefuzz.oracles.finding import DEATHS, Comparison, Finding, Severity, Side
from shapefuzz.oracles.judge import judge, quietly
from shapefuzz.oracles.signature import Signature
from shapefuzz.plugins import load_plugins
from shapefuzz.process.executor import Executor, is_compiled
from shapefuzz.process.isolation import Died, HarnessError, Send, Spent
from shapefuzz.process.scripts import runner_for
from shapefuzz.reports.report import Report, report_of
from shapefuzz.reports.results import Counts
from shapefuzz.strategies.case.codec import from_json, loadable, pretty, to_json
from shapefuzz.strategies.case.syntax import op_name
from shapefuzz.strategies.draw import chance, example
from shapefuzz.strategies.generate.profiles import PROFILES
from shapefuzz.strategies.generate.programs import Hints, cases_of
from shapefuzz.strategies.generate.steering import groups_left_out, mutants_of
from shapefuzz.strategies.model import Case, compiles, path_of
from shapefuzz.triage.blame import Reduction
from shapefuzz.triage.confirm import dies_as_stated, finish, for_scripts
from shapefuzz.triage.diagnose import located, made_public
from shapefuzz.triage.other_releases import outcome_of
from shapefuzz.triage.unreduced import UnreducedFinding


def _announce(send: Send, number: int, case: Case) -> None:
    send(Running(case, number))


def _digest(case: Case) -> int:
    return int.from_bytes(hashlib.sha256(repr((torch.__version__, case)).encode()).digest()[:7])


@dataclass(frozen=True)
class FuzzJob:
    """Cases `start` to `stop` of a profile. Each has a seed of its own, so the rest can go on after a death.

    `opinfo` says that OpInfo's ops are in play, and `turns` has one of them for each case, if the profile takes them in
    turn. With `watches_target` the job says which of the target's statements run, and with `indexes` which functions.
    """

    settings: Settings
    profile: str
    start: int
    stop: int
    opinfo: bool = False
    turns: tuple[int, ...] = ()
    steering: Steering = field(default_factory=Steering)
    watches_target: bool = False
    indexes: bool = False

    @property
    def compiles(self) -> bool:
        return PROFILES[self.profile].compiles and any(map(compiles, self.settings.scope.paths))

    @cached_property
    def _parents(self) -> list[Case]:
        return list(filter(None, map(loadable, self.steering.parents)))

    def _draw(self, number: int, announce: Callable[[Case], None]) -> tuple[Case, bool]:
        """The case, and whether it is one that an unaimed run could have drawn in its place."""
        profile, scope, steering = self.profile, self.settings.scope, self.steering
        seed = f"{self.settings.seed}/{self.settings.shard}/{profile}"
        is_mutant = example(chance(steering.mutants), f"{seed}/mutant {number}") if self._parents else False
        if is_mutant:
            return example(mutants_of(self._parents, profile, scope, announce), f"{seed}/{number}"), False
        without = groups_left_out(profile, f"{seed}/batch {number // PROFILES[profile].batch}")
        hints = Hints(without, self.turns[number - self.stop] if self.turns else None)
        strategy = cases_of(profile, replace(scope, ops=steering.ops or scope.ops), hints, announce=announce)
        return example(strategy, f"{seed}/{number}"), not steering.ops

    def _tracer(self) -> Tracer | None:
        settings = self.settings
        files = list(settings.measured) if settings.coverage else []
        if settings.target and self.watches_target:
            files += [file.removeprefix("torch/") for file in settings.target.files]
        return Tracer(files, branches=settings.coverage) if files else None

    def __call__(self, send: Send) -> None:
        settings = self.settings
        load_plugins(settings.plugins)
        earlier: list[dict[str, Any]] = []
        tracer, arcs_sent = self._tracer(), set[str]()
        for number in range(self.start, self.stop):
            case = None
            try:
                with quietly():
                    case, fresh = self._draw(number, partial(_announce, send, number))
                _announce(send, number, case)
                profiling = functions_called() if self.indexes else nullcontext(set[str]())
                with tracer.on() if tracer else nullcontext(), profiling as functions:
                    verdict = judge(case, settings.oracles, settings.scope.paths)
            except MemoryError:
                raise
            except Exception:
                send(HarnessError(f"{pretty(to_json(case)) if case else ''}\n{traceback.format_exc()}".strip()))
                continue
            findings = tuple(UnreducedFinding.of(case, finding, earlier) for finding in verdict.first_findings())
            earlier.append(to_json(case))
            drawn = Example(self.profile, _digest(case), earlier[-1])
            arcs, lines = tracer.take() if tracer else (set(), set())
            if settings.target and self.watches_target:
                send(Reached(drawn, settings.target.statements_among(lines), fresh))
            if functions:
                send(Called(drawn, frozenset(functions)))
            send(Ran(drawn.digest, statistics_of(self.profile, verdict), findings, frozenset(arcs - arcs_sent)))
            arcs_sent |= arcs


def ran_until_death(died: Died, case: Case, earlier: list[Case]) -> Ran:
    """The message that a dead worker could not send. Triage finds out which path it died on."""
    signature = Signature(
        "errors",
        "",
        died.how,
        Severity.CRASH,
        "" if case.families else op_name(case.steps[-1].code),
        None,
        "",
        case.families,
    )
    unreduced = UnreducedFinding(signature, to_json(case), tuple(map(to_json, earlier[-30:])))
    return Ran(_digest(case), Counts(), (unreduced,))


@dataclass(frozen=True)
class TriageJob:
    """`confirmed` holds the ids that need no second confirmation. `isolated` forks for every try.

    After `seconds` the finding is confirmed as it is, reduced or not.
    """

    settings: Settings
    unreduced: UnreducedFinding
    confirmed: frozenset[str] = frozenset()
    isolated: bool = False
    seconds: float = math.inf

    @property
    def compiles(self) -> bool:
        return self.unreduced.expensive

    def __call__(self, send: Send) -> None:
        load_plugins(self.settings.plugins)
        deadline = time.monotonic() + self.seconds
        forking = replace(self.settings.executor, beat=lambda: send("alive"))
        signature, case = self.unreduced.signature, from_json(self.unreduced.case)
        if signature.property_name == "hang" and not self.isolated:
            # Each try takes the whole limit. The script gets the full one, and if it ends, the job is done again.
            forking = replace(forking, limits=self.settings.limits.shortened())
        after_others = replace(case, history=tuple(filter(None, map(loadable, self.unreduced.earlier))))
        for candidate in dict.fromkeys((case, after_others)):
            finding = next(
                (f for f in forking(candidate).findings if signature.kept_by(Signature.of(candidate, f))), None
            )
            if finding:
                break
        else:
            send(Triaged(unrepeatable(case, signature)))
            return
        # A fork for each try costs more than most tries do, so it is kept for when state or death is in play.
        careful = self.isolated or signature.property_name in DEATHS or bool(candidate.history)
        executor = forking if careful else replace(forking, limits=None)
        reduction = Reduction(candidate, finding, executor)
        reduction.deadline = deadline
        limits, use_catalogue = self.settings.limits, self.settings.use_catalogue
        # What is confirmed by now depends on timing, which must have no say in a run by counts.
        early = self.settings.cases is None
        report = finish(reduction, limits, use_catalogue, self.confirmed, lambda cpu: send(Spent(cpu)), early)
        if report.state == "confirmed":
            report = located(report, reduction, limits, use_catalogue)
            # A known bug needs no draft, and a run that is out of time gives the finding as it is.
            if not report.known and time.monotonic() < deadline:
                report = made_public(report, reduction, limits)
        send(Triaged(report))


def unrepeatable(case: Case, signature: Signature) -> Report:
    variant = next((v for v in case.variants if path_of(v) == signature.path), case.variants[0])
    step = next((step.name for step in case.steps if op_name(step.code) == signature.op), None)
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
    isolated: bool = False

    @property
    def compiles(self) -> bool:
        return any(is_compiled(case) for _, data in self.cases if (case := loadable(data)))

    def __call__(self, send: Send) -> None:
        load_plugins(self.settings.plugins)
        # A stored hang must not use up a short run. A finding whose case is cut short stays as it is.
        limits, seconds = self.settings.limits, self.settings.seconds or math.inf
        limits = replace(limits, seconds=min(limits.seconds, max(3, seconds / 20)))
        executor = Executor(limits=limits, beat=lambda: send("alive"))
        for identifier, data in self.cases:
            case = loadable(data)
            if case and (replayed := executor.replay(case, data.get("finding"))).status != "ERROR":
                other = replayed.finding if replayed.status == "CHANGED" else None
                if other and other.property_name == "hang" and limits != self.settings.limits:
                    continue
                instead = UnreducedFinding.of(case, other, []) if other else None
                send(Rechecked(identifier, replayed.status == "FAILS", instead))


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


Job = FuzzJob | TriageJob | RecheckJob | CompareJob
