"""cache: a run with the dispatch cache on agrees with the same run with it off."""

from collections.abc import Iterator
from dataclasses import replace

from shapefuzz.oracles.compare import (
    METADATA,
    alias_differences,
    differences,
    from_crash,
    from_difference,
    from_reading,
    side_of,
)
from shapefuzz.oracles.finding import Finding, Severity
from shapefuzz.oracles.observation import Observation, Reading
from shapefuzz.oracles.paths.variants import CACHE_OFF


def paired_readings(observation: Observation, aspect: str) -> Iterator[tuple[Reading, Reading]]:
    """Each reading with the cache off, and the same one with it on."""
    if observation.control and observation.variant in CACHE_OFF:
        on = {reading.expression: reading for reading in observation.read(aspect)}
        yield from ((off, on[off.expression]) for off in observation.control.read(aspect) if off.expression in on)


def against_control(oracle: str, observation: Observation, off: Reading, on: Reading, holds: str) -> Finding:
    assert observation.control
    finding = from_reading(oracle, observation, on, off.value, Severity.COSMETIC)
    expected = side_of(observation.control, observation.control.samples[0], off.expression)
    return replace(finding, comparison=replace(finding.comparison, expected=expected, holds=holds))


def check(observation: Observation) -> Iterator[Finding]:
    control = observation.control
    if not control or observation.variant not in CACHE_OFF:
        return
    without_cache = {sample.call: sample for sample in control.samples}
    for sample in observation.samples:
        off = without_cache.get(sample.call)
        if off is None or off.got.failure or sample.real.failure:
            continue
        if sample.got.failure and not sample.got.failure.refusal:
            sides = side_of(observation, sample), side_of(control, off)
            yield from_crash("cache", observation, sides[0], sample.got.failure, sides[1])
        found = [*differences(off.got, sample.got, (*METADATA, "value")), *alias_differences(off.got, sample.got)]
        for difference in found:
            expected = side_of(control, off, difference.reading, evaluate=difference.aspect != "storage")
            yield from_difference("cache", observation, sample, difference, expected)
    # A second run names its unbacked symbols afresh.
    for without, with_cache in () if observation.has_unbacked else paired_readings(observation, "expressions"):
        if without.value != with_cache.value:
            yield against_control("cache", observation, without, with_cache, "expected == actual")
