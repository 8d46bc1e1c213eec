"""The unreduced findings that await triage, and which one is next."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from shapefuzz.campaign.settings import Settings
from shapefuzz.oracles.finding import DEATHS
from shapefuzz.oracles.judge import ORACLES
from shapefuzz.oracles.properties import PropertyName
from shapefuzz.oracles.signature import Signature
from shapefuzz.oracles.traits import defining
from shapefuzz.reports.results import Entry
from shapefuzz.store.database import Store, size_of
from shapefuzz.strategies.case.codec import loadable
from shapefuzz.triage.unreduced import UnreducedFinding

# Findings of one signature are due again at these counts, since they may hide a second bug.
DUE_AT = (1, 8, 64, 512, 4096)
_MOST_REDUCTIONS = 3


def _can_show(settings: Settings, unreduced: UnreducedFinding) -> bool:
    signature = unreduced.signature
    oracles = (*(settings.oracles or ORACLES), "errors" if signature.property_name in DEATHS else "")
    return (
        signature.path in ("", *settings.scope.paths) and signature.oracle in oracles and bool(loadable(unreduced.case))
    )


def _symptom(signature: Signature) -> tuple[str, ...]:
    """Findings that differ in this cannot be recognised as one another."""
    return signature.property_name, signature.severity, signature.message


def _failure(signature: Signature) -> tuple[str, ...]:
    """How it fails, whatever the op."""
    site = signature.raise_site
    return (
        signature.oracle,
        signature.property_name,
        signature.severity,
        *((site.exception, site.function) if site else ()),
    )


class TriageQueue:
    """It holds the smallest case of each signature. What an earlier run has triaged is triaged again when it shows."""

    def __init__(self, store: Store, torch: str, settings: Settings) -> None:
        self.store, self.torch, self.settings, self.fail_on = store, torch, settings, settings.fail_on
        # The others stay in the store for a run with the paths, oracles and plugins to show them.
        stored = store.unreduced().items()
        self.waiting = {
            key: replace(found, is_from_earlier_run=True)
            for (key, release), found in stored
            if release == torch and _can_show(settings, found)
        }
        self.taken: dict[str, UnreducedFinding] = {}
        self.seen: Counter[str] = Counter()
        self.served: Counter[Signature] = Counter()
        self._reduced: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self._settled: dict[tuple[str, ...], str] = {}
        self.near: set[str] = set()  # The keys of those whose case got to the run's target.
        self.ids: dict[str, str] = {}  # By key, of those that are done.

    def is_severe(self, unreduced: UnreducedFinding) -> bool:
        return unreduced.signature.severity.may_reach(self.fail_on)

    def key_of(self, signature: Signature) -> str:
        """What cannot fail the run is told apart by fewer traits."""
        traits = signature.traits if signature.severity.may_reach(self.fail_on) else defining(signature.traits)
        return "|".join((*signature.stored.values(), *traits))

    def add(self, unreduced: UnreducedFinding, is_near: bool = False) -> None:
        key = self.key_of(unreduced.signature)
        self.near.update([key] * is_near)
        self.seen[key] += 1
        if self.is_severe(unreduced) and (identifier := self._settled.get(_failure(unreduced.signature))):
            if key not in self.ids and key not in self.taken:
                self.store.put_unreduced(key, self.torch, unreduced)
                self._name(key, identifier)
        elif key not in self.taken and (key in self.waiting or self.seen[key] in DUE_AT):
            candidates = self.waiting.get(key, unreduced), unreduced
            self.waiting[key] = min(candidates, key=lambda found: (found.is_from_earlier_run, size_of(found)))
            self.store.put_unreduced(key, self.torch, self.waiting[key])

    def add_changed(self, unreduced: UnreducedFinding) -> None:
        """What a stored case shows now. That may be on a path which this run lacks."""
        if _can_show(self.settings, unreduced):
            self.add(unreduced)
        else:
            self.store.put_unreduced(self.key_of(unreduced.signature), self.torch, unreduced)

    def severe(self) -> list[UnreducedFinding]:
        """What could fail the run and awaits triage, or is in it."""
        return list(filter(self.is_severe, (*self.waiting.values(), *self.taken.values())))

    def _priority(self, key: str) -> tuple[object, ...]:
        """Those at the target go first, and then a sort that has had fewest turns. Each try at a hang takes long."""
        signature = self.waiting[key].signature
        is_hang = signature.property_name == PropertyName.HANG
        return (
            is_hang,
            key not in self.near,
            self.served[signature],
            signature.severity.rank,
            len(signature.traits),
            key,
        )

    def take(self, severe: bool, running: Iterable[UnreducedFinding]) -> UnreducedFinding | None:
        """None that is like one of those `running`, since it may then be recognised as that."""
        busy = {_symptom(unreduced.signature) for unreduced in running}
        due = [key for key, found in self.waiting.items() if self.is_severe(found) == severe]
        due = [key for key in due if severe or _failure(self.waiting[key].signature) not in self._settled]
        key = min((k for k in due if _symptom(self.waiting[k].signature) not in busy), key=self._priority, default=None)
        if key is None:
            return None
        self.taken[key] = self.waiting.pop(key)
        self.served[self.taken[key].signature] += 1
        return self.taken[key]

    def _name(self, key: str, identifier: str) -> None:
        self.ids[key] = identifier
        self.store.matrix.put_id(key, identifier)

    def done(self, unreduced: UnreducedFinding, identifier: str) -> None:
        for key in [key for key, taken in self.taken.items() if taken is unreduced]:
            del self.taken[key]
            self.store.drop_unreduced(key, self.torch)
            self._name(key, identifier)

    def note_reduced(self, unreduced: UnreducedFinding, entry: Entry) -> None:
        """Where findings that fail alike keep reducing to one cause, no more are reduced.

        The others wait in the store for a later run. For severe ones that takes an exception from the same function,
        and a cause with which this run cannot pass.
        """
        failure, is_severe = _failure(unreduced.signature), self.is_severe(unreduced)
        self._reduced[failure].append(entry.report.cause_key)
        is_repeated = self._reduced[failure][-_MOST_REDUCTIONS:] == [entry.report.cause_key] * _MOST_REDUCTIONS
        has_a_place = bool(unreduced.signature.raise_site and unreduced.signature.raise_site.function)
        is_no_pass = entry.fails(self.fail_on) or entry.status == "flaky"
        if is_repeated and (not is_severe or (has_a_place and is_no_pass)):
            self._settled[failure] = entry.report.id
            for key in [key for key, found in self.waiting.items() if _failure(found.signature) == failure]:
                if is_severe:
                    del self.waiting[key]
                    self._name(key, entry.report.id)
