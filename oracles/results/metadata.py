"""metadata: at the example, a trace or a compiled call gives eager's sizes, strides, dtypes and flags."""

from collections.abc import Iterator

from shapefuzz.oracles.compare import Oracle, differences, from_difference, real_samples
from shapefuzz.oracles.finding import Finding
from shapefuzz.oracles.observation import Observation


def check(observation: Observation) -> Iterator[Finding]:
    for sample in real_samples(observation, "trace", "call")[:1]:
        for difference in differences(sample.real, sample.got, observation.variant.promises):
            if not difference.address.inner:
                yield from_difference("metadata", observation, sample, difference)


ORACLE = Oracle("metadata", check)
