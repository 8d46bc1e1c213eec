"""The sightings that await triage, and which one is worth it next."""

import math
from collections import defaultdict

from shapefuzz.campaign.settings import Settings
from shapefuzz.oracles.finding import Severity
from shapefuzz.oracles.judge import ORACLES
from shapefuzz.oracles.signature import defining
from shapefuzz.reports.catalogue import catalogue
from shapefuzz.reports.report import Report
from shapefuzz.reports.reproducer import DEATHS
from shapefuzz.store.database import Bucket, Store, size_of
from shapefuzz.strategies.case.codec import loadable
from shapefuzz.strategies.generate.ops.table import PLAINEST_OPS
from shapefuzz.triage.unreduced import Sighting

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
# Few compiled sightings get their turn, so those have to differ more from each other.
_DEAR_FACTOR = 4


def _ingredients(traits: tuple[str, ...]) -> set[str]:
    return {*defining(traits), *{"view"} & set(traits)}


def _explains(report: Report, sighting: Sighting) -> bool:
    symptom = sighting.symptom
    alike = (report.aspect, report.severity, report.cause) == (symptom.aspect, symptom.severity, symptom.cause)
    # Blame moves a finding to a lower path, and from a probe to an example.
    alike &= report.oracle == symptom.oracle or symptom.oracle in ("guards", "values")
    alike &= report.severity != Severity.LENIENT or report.gist == symptom.gist
    needs, has = _ingredients(report.traits), _ingredients(sighting.traits)
    if "two_tensor" in needs:  # Reduction puts it in the place of a more elaborate class where it can.
        has = {"two_tensor" if trait in ("generated", "dtensor") else trait for trait in has}
    if not symptom.op and not symptom.cause:
        # With neither an op nor an exception to go by, the traits have to say it all.
        return alike and needs - {"gradient"} == has - {"gradient"}
    return alike and (not symptom.op or report.op in (symptom.op, *PLAINEST_OPS)) and needs <= has


def _can_show(settings: Settings, sighting: Sighting) -> bool:
    symptom = sighting.symptom
    oracles = (*(settings.oracles or ORACLES), "errors" if symptom.aspect in DEATHS else "")
    return symptom.path in ("", *settings.scope.paths) and symptom.oracle in oracles and bool(loadable(sighting.case))


def _lane(sighting: Sighting) -> str:
    return f"{sighting.symptom.oracle} {sighting.symptom.severity} {sighting.dear}"


class Backlog:
    def __init__(self, store: Store, torch: str, settings: Settings) -> None:
        self.store, self.torch = store, torch
        self.known = [bug for bug in catalogue().values() if settings.use_catalogue and bug.affects(torch)]
        self.buckets = {key: bucket for (key, release), bucket in store.buckets().items() if release == torch}
        self.group_costs: dict[str, float] = defaultdict(float)
        self.taken: set[str] = set()
        # These stay in the store for a run with the paths, oracles and plugins to show them.
        self.out_of_reach = {
            key for key, bucket in self.buckets.items() if bucket.sighting and not _can_show(settings, bucket.sighting)
        }
        self.changed: set[str] = set()
        self.found: list[Report] = []
        self._resemblance: dict[str, float] = {}

    def note_found(self, report: Report) -> None:
        self.found.append(report)
        self._resemblance.clear()

    def _resembles(self, sighting: Sighting) -> float:
        """The cost of looking like a bug that this run has, or that the catalogue has."""
        symptom, traits = sighting.symptom, set(sighting.traits)
        keys = {report.known for report in self.found}
        bugs = [bug for bug in self.known if bug.patterns_for(symptom, traits)]
        if any(bug.key in keys for bug in bugs) or any(_explains(report, sighting) for report in self.found):
            return _LOOKS_FOUND_COST
        return _LOOKS_KNOWN_COST if bugs else 0

    def add(self, sighting: Sighting) -> None:
        bucket = self.buckets.setdefault(sighting.bucket, Bucket())
        bucket.seen += 1
        if sighting.bucket not in self.taken:
            bucket.sighting = min(filter(None, (bucket.sighting, sighting)), key=size_of)
        self.changed.add(sighting.bucket)

    def _cost(self, key: str) -> tuple[float, str]:
        bucket = self.buckets[key]
        assert bucket.sighting
        symptom = bucket.sighting.symptom
        if key not in self._resemblance:
            self._resemblance[key] = self._resembles(bucket.sighting)
        cost = _SEVERITY_COST[symptom.severity] + _AGAIN_COST * bucket.triaged
        cost += (
            self.group_costs[bucket.sighting.group] + self.group_costs[_lane(bucket.sighting)] + self._resemblance[key]
        )
        cost += _HANG_COST * (symptom.aspect == "hang")
        cost += _TRAIT_COST * len(defining(bucket.sighting.traits))
        # What is seen often gets in users' way often.
        return cost - 0.3 * math.log2(min(bucket.seen, 8)), key

    def _is_dear(self, key: str) -> bool:
        sighting = self.buckets[key].sighting
        return bool(sighting and sighting.dear)

    def take(self, again: bool, dear: bool = False) -> Sighting | None:
        """With `again`, a bucket is due once more whenever it has grown eightfold: it may hide a second bug.

        Sightings that are as `dear` as asked come first.
        """
        due = [
            key
            for key, bucket in self.buckets.items()
            if bucket.sighting and key not in self.taken and key not in self.out_of_reach
            if not bucket.triaged or (again and bucket.seen >= 8**bucket.triaged)
        ]  # fmt: skip
        if not due:
            return None
        key = min(due, key=lambda key: (self._is_dear(key) != dear, self._cost(key)))
        self.taken.add(key)
        return self.buckets[key].sighting

    def done(self, sighting: Sighting, novel: bool) -> None:
        bucket = self.buckets[sighting.bucket]
        bucket.triaged, bucket.sighting = bucket.triaged + 1, None
        factor = _DEAR_FACTOR if sighting.dear else 1
        self.group_costs[sighting.group] += factor * _GROUP_COST["novel" if novel else "repeat"]
        self.group_costs[_lane(sighting)] += factor * _LANE_COST
        self.taken.discard(sighting.bucket)
        self.changed.add(sighting.bucket)

    def save(self) -> None:
        for key in self.changed:
            self.store.put_bucket(key, self.torch, self.buckets[key])
        self.changed.clear()
