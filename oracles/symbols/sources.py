"""sources: symbols have Sources that give their values, and the fake mode detected is the one in use."""

from collections.abc import Iterator

from shapefuzz.oracles.compare import crashes, from_reading
from shapefuzz.oracles.finding import Finding, Severity
from shapefuzz.oracles.observation import Observation


def check(observation: Observation) -> Iterator[Finding]:
    yield from crashes("sources", observation)
    for aspect, expected in (("sources", []), ("fake mode", True)):
        for reading in observation.read(aspect):
            if reading.value != expected:
                yield from_reading("sources", observation, reading, expected, Severity.WRONG)
