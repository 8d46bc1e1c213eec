"""The one order of triage: recognise, blame, reduce, confirm, locate, and show through the public API."""

import hashlib
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from shapefuzz.oracles.finding import Finding
from shapefuzz.oracles.signature import Signature
from shapefuzz.process.isolation import Limits
from shapefuzz.process.replaying import replay_case
from shapefuzz.reports.report import Report, report_of
from shapefuzz.strategies.case.codec import loadable
from shapefuzz.triage.blame import Reduction
from shapefuzz.triage.confirm import confirmed, with_script
from shapefuzz.triage.diagnose import located, made_public
from shapefuzz.triage.known.cases import KnownCase, known_case
from shapefuzz.triage.known.recognise import Recogniser


@dataclass(frozen=True)
class Triaged:
    """`report` is None for an id that has one already. `id` is empty if an earlier run's finding has gone.

    `known` is the case that it was recognised by, and `learnt` one to recognise it by from now on.
    """

    id: str
    report: Report | None = None
    reduced: bool = False
    known: KnownCase | None = None
    learnt: tuple[KnownCase, Finding] | None = None


def identify(
    reduction: Reduction, recogniser: Recogniser, doubted: Collection[str] = ()
) -> tuple[KnownCase | None, bool]:
    """The known bug, if it is one, and whether the case was reduced. The `doubted` ones are reduced all the same."""
    for stage in (reduction.narrow, reduction.blame_example, reduction.blame_lowest_path):
        if stage() and (known := recogniser.recognise(reduction, thorough=True)):
            if known.name not in doubted:
                return known, False
            reduction.run()
            return recogniser.recognise(reduction, thorough=True), True
    tried: set[str] = set()

    def looks_known() -> bool:
        return any(known.key not in tried for known in recogniser.candidates(reduction.signature))

    while True:
        tried.update(known.key for known in recogniser.candidates(reduction.signature))
        is_minimal = reduction.run(until=looks_known)
        # Recognising may take a trait out of the case, which the next round of reducing puts back.
        tried.update(known.key for known in recogniser.candidates(reduction.signature))
        if (known := recogniser.recognise(reduction, thorough=True)) or is_minimal:
            return known, True


def named_as(report: Report, known: KnownCase) -> Report:
    if known.bug is None:
        return replace(report, id=known.name)
    case = {**report.case, "finding": {**report.case["finding"], "known": known.name}}
    return replace(report, id=known.name, known=known.name, case=case)


def in_full(reduction: Reduction, limits: Limits) -> Report:
    """A run that is out of time gives the finding without its public script."""
    report = confirmed(reduction, limits)
    if report.is_flaky:
        return report
    report = located(report, reduction, limits)
    return made_public(report, reduction, limits) if time.monotonic() < reduction.deadline else report


@dataclass(frozen=True)
class Triage:
    """`reported` holds the ids that need no second report, and `accepted` the cases of a baseline by their ids."""

    recogniser: Recogniser
    limits: Limits
    reported: Collection[str] = ()
    doubted: Collection[str] = ()
    accepted: Mapping[str, dict[str, Any]] = field(default_factory=dict)

    def as_known(self, known: KnownCase, signature: Signature, reduction: Reduction | None = None) -> Triaged:
        """The known case is small already, so the report is of that, unless it passes on this machine."""
        if known.name in self.reported:
            return Triaged(known.name, known=known)
        if example := self.recogniser.reproduced(known, signature):
            reduction = Reduction(*example, self.recogniser.executor)
        assert reduction
        if known.is_expected:
            report = replace(with_script(reduction, self.limits), state="reproduced")
        else:
            report = in_full(reduction, self.limits)
        return Triaged(known.name, named_as(report, known), known=known)

    def __call__(self, reduction: Reduction) -> Triaged:
        known, reduced = identify(reduction, self.recogniser, self.doubted)
        if known:
            return replace(self.as_known(known, reduction.signature, reduction), reduced=reduced)
        draft = report_of(reduction.case, reduction.finding)
        usual = known_case(draft.id, draft.case, reduction.case, reduction.finding)
        name = self._own_id(draft.id, reduction, usual.signature)
        learnt = replace(usual, name=name), reduction.finding
        if name in self.reported:
            return Triaged(name, reduced=True, learnt=learnt)
        report = replace(in_full(reduction, self.limits), id=name)
        return Triaged(name, report, reduced=True, learnt=None if report.is_flaky else learnt)

    def _in_baseline(self, identifier: str) -> list[KnownCase]:
        """A short run may not have replayed the entry yet."""
        data = self.accepted.get(identifier)
        if not (data and (case := loadable(data))):
            return []
        replayed = replay_case(self.recogniser.executor, case, data.get("finding"))
        finding = replayed.finding if replayed.status == "FAILS" else None
        return [known_case(identifier, data, case, finding)] if finding else []

    def _own_id(self, usual: str, reduction: Reduction, signature: Signature) -> str:
        """The usual id leaves out traits such as the dtype, so it may be another bug's already."""
        namesakes = [known for known in self.recogniser.known if known.name == usual] or self._in_baseline(usual)
        if namesakes and all(self.recogniser.tells_apart(reduction, known) for known in namesakes):
            return f"{usual}-{hashlib.sha256('|'.join(signature.traits).encode()).hexdigest()[:4]}"
        return usual
