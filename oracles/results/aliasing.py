"""aliasing: the same tensors share storage as in eager, and the same inputs are mutated."""

from collections.abc import Iterator
from dataclasses import replace

from shapefuzz.oracles.compare import Difference, Oracle, alias_differences, from_difference, real_samples
from shapefuzz.oracles.finding import Finding, Severity
from shapefuzz.oracles.observation import Observation
from shapefuzz.oracles.properties import ARGS, Address


def check(observation: Observation) -> Iterator[Finding]:
    if not observation.variant.real_results:
        return
    for sample in real_samples(observation, "trace", "call")[:1]:
        for difference in alias_differences(sample.real, sample.got):
            # As with its strides, no value can depend on whose storage an empty tensor has.
            empty = 0 in sample.real.properties[difference.address]["size"]
            judged = replace(difference, severity=Severity.COSMETIC) if empty else difference
            yield from_difference("aliasing", observation, sample, judged)
        for position, (wanted, got) in enumerate(zip(sample.real.mutated, sample.got.mutated, strict=False)):
            if wanted != got:
                difference = Difference(ARGS.item(position), "mutated", Address("mutated").item(position), wanted, got)
                yield from_difference("aliasing", observation, sample, difference)


ORACLE = Oracle("aliasing", check)
