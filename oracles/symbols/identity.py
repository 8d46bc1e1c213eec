"""identity: SymNodes stay the ones they were, belong to this ShapeEnv, and can get a proxy."""

from collections.abc import Iterator

from shapefuzz.oracles.compare import crashes, from_reading
from shapefuzz.oracles.finding import Finding, Severity
from shapefuzz.oracles.observation import Observation
from shapefuzz.oracles.symbols.cache import against_control, paired_readings


def check(observation: Observation) -> Iterator[Finding]:
    yield from crashes("identity", observation)
    for off, on in paired_readings(observation, "input nodes"):
        if not set(off.value) <= set(on.value):
            yield against_control("identity", observation, off, on, "set(expected) <= set(actual)")
    for reading in observation.read("foreign nodes"):
        if reading.value:
            yield from_reading("identity", observation, reading, 0, Severity.WRONG)
    for reading in observation.read("paused nodes"):
        if reading.value:
            yield from_reading("identity", observation, reading, [], Severity.COSMETIC)
