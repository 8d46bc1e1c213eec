"""The unreduced findings that await triage, and which one is worth it next."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from shapefuzz.campaign.settings import Settings
from shapefuzz.oracles.finding import DEATHS, Severity
from shapefuzz.oracles.judge import ORACLES
from shapefuzz.oracles.signature import defining
from shapefuzz.reports.catalogue import catalogue
from shapefuzz.reports.report import Report
from shapefuzz.store.database import Bucket, Store, size_of
from shapefuzz.strategies.case.codec import loadable
from shapefuzz.triage.unreduced import UnreducedFinding

# Lowest cost first. The rest are added to these, so a flood of one severity cannot starve the next.
_SEVERITY_COST = {
    Severity.WRONG: 0.0, Severity.CRASH: 0.3, Severity.LENIENT: 1.5, Severity.SPECIALISES: 1.5, Severity.COSMETIC: 2.0,
}  # fmt: skip
_AGAIN_COST = 4.0
_LOOKS_KNOWN_COST = 1.5
_LOOKS_FOUND_COST = 7.0
_LANE_COST = 0.06
# Each try at a hang takes the whole time limit.
_HANG_COST = 4.0
_TRAIT_COST = 0.1
_GROUP_COST = {"novel": 0.15, "repeat": 0.6}
# Few compiled unreduced findings get their turn, so those have to differ more from each other.
_EXPENSIVE_FACTOR = 4


def _can_show(settings: Settings, unreduced: UnreducedFinding) -> bool:
    signature = unreduced.signature
    oracles = (*(settings.oracles or ORACLES), "errors" if signature.property_name in DEATHS else "")
    return (
        signature.path in ("", *settings.scope.paths) and signature.oracle in oracles and bool(loadable(unreduced.case))
    )


def _lane(unreduced: UnreducedFinding) -> str:
    return f"{unreduced.signature.oracle} {unreduced.signature.severity} {unreduced.expensive}"


class TriageQueue:
    def __init__(self, store: Store, torch: str, settings: Settings) -> None:
        self.store, self.torch, self.fail_on = store, torch, settings.fail_on
        self.known = [bug for bug in catalogue().values() if settings.use_catalogue and bug.affects(torch)]
        self.buckets = {key: bucket for (key, release), bucket in store.buckets().items() if release == torch}
        self.group_costs: dict[str, float] = defaultdict(float)
        self.taken: set[str] = set()
        # These stay in the store for a run with the paths, oracles and plugins to show them.
        self.out_of_reach = {
            key
            for key, bucket in self.buckets.items()
            if bucket.unreduced and not _can_show(settings, bucket.unreduced)
        }
        self.changed: set[str] = set()
        self.found: list[Report] = []
        self._resemblance: dict[str, float] = {}

    def note_found(self, report: Report) -> None:
        self.found.append(report)
        self._resemblance.clear()

    def _resembles(self, unreduced: UnreducedFinding) -> float:
        """The cost of looking like a bug that this run has, or that the catalogue has."""
        signature = unreduced.signature
        keys = {report.known for report in self.found}
        bugs = [bug for bug in self.known if bug.patterns_for(signature)]
        if any(bug.key in keys for bug in bugs) or any(
            signature.may_reduce_to(report.signature) for report in self.found
        ):
            return _LOOKS_FOUND_COST
        return _LOOKS_KNOWN_COST if bugs else 0

    def add(self, unreduced: UnreducedFinding) -> None:
        bucket = self.buckets.setdefault(unreduced.signature.bucket, Bucket())
        bucket.seen += 1
        if unreduced.signature.bucket not in self.taken:
            bucket.unreduced = min(filter(None, (bucket.unreduced, unreduced)), key=size_of)
        self.changed.add(unreduced.signature.bucket)

    def _cost(self, key: str) -> tuple[float, str]:
        bucket = self.buckets[key]
        assert bucket.unreduced
        signature = bucket.unreduced.signature
        if key not in self._resemblance:
            self._resemblance[key] = self._resembles(bucket.unreduced)
        cost = _SEVERITY_COST[signature.severity] + _AGAIN_COST * bucket.triaged
        cost += (
            self.group_costs[bucket.unreduced.signature.group]
            + self.group_costs[_lane(bucket.unreduced)]
            + self._resemblance[key]
        )
        cost += _HANG_COST * (signature.property_name == "hang")
        cost += _TRAIT_COST * len(defining(bucket.unreduced.signature.traits))
        # What is seen often gets in users' way often.
        return cost - 0.3 * math.log2(min(bucket.seen, 8)), key

    def _is_expensive(self, key: str) -> bool:
        unreduced = self.buckets[key].unreduced
        return bool(unreduced and unreduced.expensive)

    def is_severe(self, unreduced: UnreducedFinding) -> bool:
        return unreduced.signature.severity.rank <= self.fail_on.rank

    def severe(self) -> dict[str, UnreducedFinding]:
        """By bucket, what could fail the run and has never been triaged. That includes triage under way."""
        return {
            key: bucket.unreduced
            for key, bucket in self.buckets.items()
            if bucket.unreduced and not bucket.triaged and key not in self.out_of_reach
            if self.is_severe(bucket.unreduced)
        }

    def take_severe(self) -> UnreducedFinding | None:
        return self._take(self.severe().keys() - self.taken, self._cost)

    def _take(self, due: Iterable[str], cost: Callable[[str], Any]) -> UnreducedFinding | None:
        key = min(due, key=cost, default=None)
        if key is None:
            return None
        self.taken.add(key)
        return self.buckets[key].unreduced

    def take(self, again: bool, expensive: bool = False) -> UnreducedFinding | None:
        """With `again`, a bucket is due once more whenever it has grown eightfold: it may hide a second bug.

        Findings that are as `expensive` as asked come first.
        """
        due = [
            key
            for key, bucket in self.buckets.items()
            if bucket.unreduced and key not in self.taken and key not in self.out_of_reach
            if not bucket.triaged or (again and bucket.seen >= 8**bucket.triaged)
        ]  # fmt: skip
        return self._take(due, lambda key: (self._is_expensive(key) != expensive, self._cost(key)))

    def done(self, unreduced: UnreducedFinding, novel: bool) -> None:
        bucket = self.buckets[unreduced.signature.bucket]
        bucket.triaged, bucket.unreduced = bucket.triaged + 1, None
        factor = _EXPENSIVE_FACTOR if unreduced.expensive else 1
        self.group_costs[unreduced.signature.group] += factor * _GROUP_COST["novel" if novel else "repeat"]
        self.group_costs[_lane(unreduced)] += factor * _LANE_COST
        self.taken.discard(unreduced.signature.bucket)
        self.changed.add(unreduced.signature.bucket)

    def save(self) -> None:
        for key in self.changed:
            self.store.put_bucket(key, self.torch, self.buckets[key])
        self.changed.clear()
