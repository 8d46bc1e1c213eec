"""The cases that reached something new, and how much each profile has yielded of late."""

from collections import defaultdict
from collections.abc import Iterable, Set
from random import Random
from typing import Any

from shapefuzz.campaign.coverage import ARC
from shapefuzz.campaign.messages import Ran
from shapefuzz.campaign.settings import Settings
from shapefuzz.store.database import Store
from shapefuzz.strategies.case.syntax import op_name, operators_in
from shapefuzz.strategies.model import Case, path_of, tensors_of

TRIED, FAILED = "tried ", "sighted "


def ingredients(case: Case) -> dict[str, int]:
    """Each with a weight, by how much of torch's code is its own."""
    specs = list(tensors_of(case.inputs))
    inputs = {*case.families, *(kind for spec in specs for kind in spec.dims), *(f"view {s.view}" for s in specs)}
    inputs |= {f"gradient {spec.requires_grad}" for spec in specs}
    steps = {name for step in case.steps for name in (op_name(step.code), step.region, *operators_in(step.code))}
    weights = {}
    for variant in case.variants:
        weights[variant] = 12
        weights |= {f"{path_of(variant)} {trait}": 5 for trait in inputs}
        weights |= {f"{variant} {family}": 2 for family in case.families}
        weights |= {f"{path_of(variant)} {name}": 1 for name in steps}
    weights |= {f"{name} {family}": 1 for name in steps for family in (*case.families, "unbacked" in inputs)}
    return {TRIED + name: weight for name, weight in weights.items()}


def novelty(case: Case, *tried: Set[str]) -> float:
    """For the time that the case will take, which grows with its steps."""
    new = sum(weight for name, weight in ingredients(case).items() if not any(name in names for names in tried))
    return new / (3 + len(case.steps))


def count_reached(features: Set[str]) -> int:
    """The arcs and behaviours among a campaign's features."""
    return sum(not feature.startswith((TRIED, FAILED)) for feature in features)


_PARENTS_PER_JOB = 12
_FADING_BATCHES = 4
_FOR_A_SIGNATURE = 5


class Corpus:
    """What a case reached counts once it is settled. `--cases` settles in rounds, so that timing has no say."""

    def __init__(self, store: Store, torch: str, settings: Settings) -> None:
        self.store, self.torch, self.by_count = store, torch, settings.cases is not None
        # A campaign that is narrowed to some ops must not breed from cases with others.
        self.topic = repr((settings.scope.ops, settings.plugins))
        self.features: set[str] = set()
        # Kept up beside the features, which grow to tens of thousands: what was tried, and a count of the arcs and
        # behaviours.
        self.tried: set[str] = set()
        self.reached = 0
        self._note(store.features(torch))
        self.compared: set[str] = set()
        self.cases = store.corpus(self.topic)
        self.pending: list[Ran] = []
        self.yields: dict[str, float] = defaultdict(float)

    def _note(self, new: set[str]) -> None:
        self.features |= new
        self.tried |= {feature for feature in new if feature.startswith(TRIED)}
        self.reached += count_reached(new)

    def reach(self, features: Iterable[str]) -> set[str]:
        new = set(features) - self.features
        self._note(new)
        self.store.add_features(self.torch, new)
        return new

    def offer(self, ran: Ran) -> None:
        self.pending.append(ran)
        if not self.by_count:
            self.settle()

    def settle(self) -> None:
        for ran in sorted(self.pending, key=lambda ran: ran.digest):
            self.compared.update(key[1] for key in ran.counts if key[0] == "op")
            # Which arcs run depends on the order of sets, and so on the process.
            ignored = (TRIED, ARC) if self.by_count else TRIED
            new = [feature for feature in self.reach(ran.features) if not feature.startswith(ignored)]
            if new and ran.case:
                self.cases.append((ran.profile, ran.case))
                self.store.add_to_corpus(self.topic, ran.digest, ran.profile, ran.case)
                # Forms of expression never run out, so they earn a place in the corpus and no time.
                arcs, signatures = (sum(feature.startswith(mark) for feature in new) for mark in (ARC, FAILED))
                self.yields[ran.profile] += arcs**0.5 + _FOR_A_SIGNATURE * signatures
        self.pending.clear()

    def fade(self, profile: str) -> None:
        """Call it for each batch of the profile."""
        self.yields[profile] *= 1 - 1 / _FADING_BATCHES

    def parents(self, rng: Random, profile: str) -> tuple[dict[str, Any], ...]:
        """Late cases reached what is rare, so they are drawn more often; so are those of the same profile."""
        weights = [(age + 1) * (4 if other == profile else 1) for age, (other, _) in enumerate(self.cases)]
        return tuple(case for _, case in rng.choices(self.cases, weights, k=_PARENTS_PER_JOB)) if self.cases else ()
