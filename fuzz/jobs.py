"""The jobs that workers do, and the messages that they send back."""

import hashlib
import traceback
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import astuple, dataclass, replace
from random import Random
from typing import Any

import torch

from shapefuzz.branches import Tracer
from shapefuzz.confirm import finish
from shapefuzz.examine import Examiner
from shapefuzz.isolation import Died, HarnessError, Send, Spent
from shapefuzz.novelty import ingredients, novelty
from shapefuzz.oracles.finding import Comparison, Finding, Severity, Side
from shapefuzz.oracles.judge import judge, undisturbed
from shapefuzz.oracles.traits import defining, traits_of, whatever_the_op
from shapefuzz.plugins import load_plugins
from shapefuzz.program_edits import only_what_feeds
from shapefuzz.reports.report import Report, report_of
from shapefuzz.reports.reproducer import DEATHS
from shapefuzz.settings import Settings
from shapefuzz.strategies.case import ALL_VARIANTS, Case, path_of
from shapefuzz.strategies.chance import chance
from shapefuzz.strategies.codec import from_json, pretty, to_json
from shapefuzz.strategies.drawing import Hints, draw_case
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.kinds import KINDS
from shapefuzz.strategies.subclasses import FAMILIES
from shapefuzz.strategies.syntax import mutates, op_name
from shapefuzz.tally import Counts, tally
from shapefuzz.triage import Reduction, Symptom

# A prime above the number of ops: stepping by it visits each op once, and not in the order of the database.
_STRIDE = 7919
_CANDIDATES = 6


@dataclass(frozen=True)
class Sighting:
    """An unreduced finding. Cases travel as JSON; `earlier` ran before it in the same process.

    `traits` are those of the steps that feed the finding, so they include what its reduced form will have.
    """

    symptom: Symptom
    traits: tuple[str, ...]
    case: dict[str, Any]
    earlier: tuple[dict[str, Any], ...] = ()

    @property
    def bucket(self) -> str:
        """Sightings that share this are probably one bug."""
        return "|".join(map(str, (*astuple(self.symptom), *defining(self.traits))))

    @property
    def group(self) -> str:
        """Buckets that differ only in the op, or in traits other than the subclass. They may be one bug too."""
        families = tuple(trait for trait in self.traits if trait in FAMILIES)
        return replace(self, symptom=replace(self.symptom, op=""), traits=families).bucket

    @property
    def dear(self) -> bool:
        """Whether triage may have to compile, which takes ten times as long. A death has no path yet."""
        return self.symptom.path in ("compile", "export", "")

    @classmethod
    def of(cls, case: Case, finding: Finding, earlier: list[dict[str, Any]]) -> "Sighting":
        mutation = any(mutates(step.code) for step in case.steps)
        feeding = only_what_feeds(case, finding.step) if finding.step and not mutation else case
        alone = replace(case, variants=(finding.variant,)) if finding.variant in ALL_VARIANTS else case
        symptom = Symptom.of(case, finding)
        symptom = replace(symptom, op="") if whatever_the_op(case, finding) else symptom
        return cls(symptom, traits_of(feeding, finding), to_json(alone), tuple(earlier[-30:]))


@dataclass(frozen=True)
class Running:
    """The case that a death would be put down to."""

    case: Case


@dataclass(frozen=True)
class Ran:
    """`features` are the arcs and behaviours that are new to the job; if there are any, the case comes along."""

    digest: int
    counts: Counts
    sightings: tuple[Sighting, ...]
    kind: str = ""
    features: frozenset[str] = frozenset()
    case: dict[str, Any] | None = None


@dataclass(frozen=True)
class Triaged:
    report: Report


@dataclass(frozen=True)
class Rechecked:
    id: str
    still_fails: bool


def _digest(case: Case) -> int:
    return int.from_bytes(hashlib.sha256(repr((torch.__version__, case)).encode()).digest()[:7])


@dataclass(frozen=True)
class FuzzJob:
    """Cases `start` to `stop` of a kind. Each has a seed of its own, so any of them can be drawn again.

    Some are mutants of `parents`. `traced` collects arcs, and `opinfo` says that OpInfo's ops are in play. With
    `tried`, each case is the one of several drawn that has the most ingredients beyond those.
    """

    settings: Settings
    kind: str
    start: int
    stop: int
    parents: tuple[dict[str, Any], ...] = ()
    traced: bool = False
    opinfo: bool = False
    tried: frozenset[str] | None = None

    @property
    def compiles(self) -> bool:
        return KINDS[self.kind].compiles and bool({"compile", "export"} & set(self.settings.scope.paths))

    def _hints(self, rng: Random, number: int) -> Hints:
        settings, kind = self.settings, KINDS[self.kind]
        batch = Random(f"{settings.seed}/{settings.shard}/{self.kind}/batch {number // kind.batch}")
        without = frozenset(group for group in kind.steps if chance(batch, 50)) if chance(batch, 50) else frozenset()
        parents: list[Case] = []
        if self.parents and chance(rng, kind.mutants):
            with suppress(UsageError):  # A case of another release may name an op that this one lacks.
                parents = [from_json(data) for data in rng.sample(self.parents, rng.randint(1, 2))]
        return Hints(without, _STRIDE * (settings.seed + settings.shard[0] * 97 + number), parents)

    def _draw(self, rng: Random, number: int, reached: set[str], announce: Callable[[Case], None]) -> Case:
        def draw() -> Case:
            return draw_case(rng, self.kind, self.settings.scope, announce, hints=self._hints(rng, number))

        if (tried := self.tried) is None:
            return draw()
        return max((draw() for _ in range(_CANDIDATES)), key=lambda case: novelty(case, tried, reached))

    def __call__(self, send: Send) -> None:
        settings = self.settings
        load_plugins(settings.plugins)
        earlier: list[dict[str, Any]] = []
        tracer, reached = Tracer() if self.traced else None, set[str]()
        for number in range(self.start, self.stop):
            rng, case = Random(f"{settings.seed}/{settings.shard}/{self.kind}/{number}"), None
            try:
                with undisturbed():
                    case = self._draw(rng, number, reached, lambda so_far: send(Running(so_far)))
                send(Running(case))
                with tracer.on() if tracer else nullcontext():
                    verdict = judge(case, settings.oracles, settings.scope.paths)
            except MemoryError:
                raise
            except Exception:
                send(HarnessError(f"{pretty(to_json(case)) if case else ''}\n{traceback.format_exc()}".strip()))
                continue
            sightings = tuple(Sighting.of(case, finding, earlier) for finding in verdict.first_findings())
            seen = (tracer.take() if tracer else set()).union(*(o.behaviours for o in verdict.observations))
            features = frozenset(seen.union(ingredients(case) if self.tried is not None else ()) - reached)
            reached |= features
            earlier.append(to_json(case))
            kept = earlier[-1] if features else None
            send(Ran(_digest(case), tally(self.kind, verdict), sightings, self.kind, features, kept))


def ran_until_death(died: Died, case: Case, earlier: list[Case]) -> Ran:
    """The message that a dead worker could not send. Triage finds out which path it died on."""
    symptom = Symptom("errors", "", died.how, Severity.CRASH, op_name(case.steps[-1].code), "", "")
    sighting = Sighting(symptom, case.families, to_json(case), tuple(map(to_json, earlier[-30:])))
    return Ran(_digest(case), Counts(), (sighting,))


@dataclass(frozen=True)
class TriageJob:
    """`confirmed` holds the ids that need no second confirmation. `isolated` forks for every try."""

    settings: Settings
    sighting: Sighting
    confirmed: frozenset[str] = frozenset()
    isolated: bool = False

    @property
    def compiles(self) -> bool:
        return self.sighting.dear

    def __call__(self, send: Send) -> None:
        load_plugins(self.settings.plugins)
        forking = replace(self.settings.examiner, beat=lambda: send("alive"))
        symptom, case = self.sighting.symptom, from_json(self.sighting.case)
        after_others = replace(case, history=tuple(from_json(data) for data in self.sighting.earlier))
        for candidate in dict.fromkeys((case, after_others)):
            finding = next((f for f in forking(candidate).findings if symptom.shown_by(candidate, f)), None)
            if finding:
                break
        else:
            send(Triaged(unrepeatable(case, symptom)))
            return
        # A fork for each try costs more than most tries do, so it is kept for when state or death is in play.
        careful = self.isolated or symptom.aspect in DEATHS or bool(candidate.history)
        examiner = forking if careful else replace(forking, limits=None)
        reduction = Reduction(candidate, finding, examiner)
        limits, use_catalogue = self.settings.limits, self.settings.use_catalogue
        send(Triaged(finish(reduction, limits, use_catalogue, self.confirmed, lambda seconds: send(Spent(seconds)))))


def unrepeatable(case: Case, symptom: Symptom) -> Report:
    variant = next((v for v in case.variants if path_of(v) == symptom.path), case.variants[0])
    step = next((step.name for step in case.steps if op_name(step.code) == symptom.op), None)
    finding = Finding(
        symptom.oracle, variant, symptom.severity, symptom.aspect, step, "the same verdict every time",
        "seen once, and not again in a fresh process", Comparison("None", Side("eager", "real", case.inputs)),
        symptom.cause, symptom.gist,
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
        return any(word in str(case.get("variants")) for _, case in self.cases for word in ("compile", "export"))

    def __call__(self, send: Send) -> None:
        load_plugins(self.settings.plugins)
        examine = Examiner(limits=self.settings.limits, beat=lambda: send("alive"))
        for identifier, data in self.cases:
            try:
                case = from_json(data)
            except UsageError:  # It needs a plugin that this run does not have.
                continue
            status = examine.replay(case, data.get("finding")).status
            if status != "ERROR":
                send(Rechecked(identifier, status == "FAILS"))


Job = FuzzJob | TriageJob | RecheckJob
