"""values: replayed graphs and compiled calls give eager's values and gradients."""

from collections.abc import Iterator
from dataclasses import replace

from shapefuzz.oracles.compare import Difference, Oracle, differences, fixes_inner_sizes, from_difference, real_samples
from shapefuzz.oracles.finding import Finding
from shapefuzz.oracles.observation import Observation, Sample
from shapefuzz.oracles.properties import SHAPE, Query
from shapefuzz.oracles.tolerance.elements import tolerance_arguments

_MOST_SHOWN = 12


def value_findings(oracle: str, observation: Observation, sample: Sample) -> Iterator[Finding]:
    """A script compares only elements that are wrong, so that it passes once they are right."""
    for address, mismatch in sample.mismatches.items():
        if positions := list(mismatch.wrong[:_MOST_SHOWN]):
            wrong = [side.data[address].flatten()[positions] for side in (sample.real, sample.got)]
            expected, actual = (str(side.tolist()) for side in wrong)
            tolerances = tolerance_arguments(wrong[0], wrong[1], mismatch.random)
            query = Query("{}.detach().flatten()[list({})]", (address, tuple(positions)))
            finding = from_difference(
                oracle, observation, sample, Difference(address, "values", query, expected, actual)
            )
            count = sample.real.data[address].numel()
            holds = f"close(expected, actual{tolerances})"
            yield replace(
                finding,
                comparison=replace(finding.comparison, holds=holds, tolerances=tolerances, seeded=mismatch.random),
                detail=f"{len(mismatch.wrong)} of {count} elements of {address} differ. Shown: {positions}.",
            )


def check(observation: Observation) -> Iterator[Finding]:
    for sample in real_samples(observation, "replay", "call"):
        if sample.stage == "replay":
            for difference in differences(sample.real, sample.got, (*SHAPE, "device", "value")):
                if not difference.address.inner or fixes_inner_sizes(observation):
                    yield from_difference("values", observation, sample, difference)
        # A wrong value after calls of another kind is a graph that its guards let through.
        if not sample.tests_guards:
            yield from value_findings("values", observation, sample)


ORACLE = Oracle("values", check, applies=lambda observation: bool(real_samples(observation, "replay", "call")))
