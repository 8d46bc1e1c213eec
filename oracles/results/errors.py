"""errors: a path raises exactly where eager raises."""

from collections.abc import Iterator

from shapefuzz.oracles.compare import Oracle, crashes, leniency, real_samples
from shapefuzz.oracles.finding import Finding
from shapefuzz.oracles.observation import Observation


def check(observation: Observation) -> Iterator[Finding]:
    yield from crashes("errors", observation)
    for sample in real_samples(observation, "trace", "call")[:1]:
        yield from leniency("errors", observation, sample)


ORACLE = Oracle("errors", check)
