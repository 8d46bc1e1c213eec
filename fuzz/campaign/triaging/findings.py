"""A campaign's findings, as triage and the checking of stored cases change them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import torch

from shapefuzz.campaign.messages import Rechecked
from shapefuzz.campaign.settings import Settings
from shapefuzz.campaign.triaging.jobs import Knowledge, RecheckJob
from shapefuzz.oracles.finding import Finding
from shapefuzz.store.baseline import Accepted
from shapefuzz.store.database import Store, Stored, now
from shapefuzz.store.status import entry_of
from shapefuzz.triage.known.cases import KnownCase
from shapefuzz.triage.pipeline import Triaged

_RECHECKS_PER_JOB = 6
# Counts of the findings of one known bug.
_AVOIDED_AFTER = 3
_DOUBTED_AFTER = (8, 64)


class Findings:
    """`stored` has them by id. `stale` lists the entries of the baseline that no longer fail."""

    def __init__(self, settings: Settings, store: Store, baseline: dict[str, Accepted]) -> None:
        self.settings, self.store, self.baseline = settings, store, baseline
        self.torch, self.stored, self.knowledge = str(torch.__version__), store.findings(), Knowledge()
        self.stale: list[str] = []
        self._times_seen: Counter[str] = Counter()
        self.knowledge.accepted = {entry.id: entry.case for entry in baseline.values() if entry.case}

    def _put(self, stored: Stored) -> None:
        self.stored[stored.report.id] = stored
        self.store.put_finding(stored)

    def _learn(self, known: KnownCase, finding: Finding) -> None:
        if known.key not in {other.key for other in self.knowledge.cases}:
            self.knowledge.cases.append(known)
            self.knowledge.findings[known.key] = (finding,)

    def rechecks(self) -> Iterator[RecheckJob]:
        """Stored findings that would fail this run go first; then the others, and the baseline's."""
        entries = [entry_of(stored, self.settings.use_catalogue, self.baseline) for stored in self.stored.values()]
        entries.sort(key=lambda entry: not entry.fails(self.settings.fail_on))
        cases = {entry.report.id: entry.report.case for entry in entries if not entry.report.is_flaky}
        cases |= {identifier: case for identifier, case in self.knowledge.accepted.items() if identifier not in cases}
        waiting = tuple(cases.items())
        for start in range(0, len(waiting), _RECHECKS_PER_JOB):
            yield RecheckJob(self.settings, waiting[start : start + _RECHECKS_PER_JOB], self.knowledge)

    def note_recheck(self, rechecked: Rechecked) -> None:
        identifier, failing, stored = rechecked.id, rechecked.failing, self.stored.get(rechecked.id)
        if failing and not rechecked.known:
            self._learn(*failing)
        if not failing and stored and stored.report.cpu not in ("", torch.backends.cpu.get_cpu_capability()):
            return  # This machine runs other code than the one that showed it.
        if identifier in self.baseline and not failing:
            self.stale.append(identifier)
        # This run may have confirmed another case under the same id meanwhile.
        if not stored or identifier in self.knowledge.reported:
            return
        if failing:
            self.knowledge.reported.add(identifier)
            known = rechecked.known if self.settings.use_catalogue else stored.report.known
            stored = replace(stored, report=replace(stored.report, known=known), last_seen=now())
        self._put(replace(stored, torch=self.torch, fixed=not failing))

    def note_triaged(self, triaged: Triaged, is_severe: bool) -> Stored | None:
        """Returns the finding if it is news."""
        self._times_seen[triaged.id] += 1
        if triaged.learnt:
            self._learn(*triaged.learnt)
        if triaged.known and is_severe and self.settings.seconds:  # Timing must have no say in a run by counts.
            self._note_repeat(triaged.known, self._times_seen[triaged.id])
        report, before = triaged.report, self.stored.get(triaged.id)
        stays_confirmed = report and report.is_flaky and before and not (before.fixed or before.report.is_flaky)
        if before and (stays_confirmed or triaged.id in self.knowledge.reported):
            self._put(replace(before, last_seen=now()))
        elif report:
            self._put(stored := Stored(report, before.first_seen if before else now(), now(), self.torch))
            if not report.is_flaky:
                self.knowledge.reported.add(report.id)
            return stored
        return None

    def _note_repeat(self, known: KnownCase, times: int) -> None:
        """A bug that keeps firing is drawn around. Twice a finding of it is reduced, in case that hides another."""
        (self.knowledge.doubted.add if times in _DOUBTED_AFTER else self.knowledge.doubted.discard)(known.name)
        if times >= _AVOIDED_AFTER and not self.settings.target:
            self.knowledge.avoided[known.key] = known.signature
