"""guards: they accept the example, and wherever else they accept, the trace is right there too."""

from collections.abc import Iterator
from dataclasses import replace

from shapefuzz.oracles.compare import (
    crashes,
    differences,
    from_difference,
    from_reading,
    is_inner,
    leniency,
    real_samples,
)
from shapefuzz.oracles.finding import Finding, Severity
from shapefuzz.oracles.observation import Observation
from shapefuzz.oracles.results.metadata import promised_by
from shapefuzz.oracles.results.values import value_findings
from shapefuzz.oracles.symbols.unbacked import failed_a_check


def check(observation: Observation) -> Iterator[Finding]:
    yield from crashes("guards", observation)
    for reading in observation.read("accepts example"):
        if not reading.value:
            yield from_reading("guards", observation, reading, True, Severity.CRASH)
    for reading in observation.read("guards expression"):
        finding = from_reading("guards", observation, reading, False, Severity.WRONG)
        yield replace(finding, detail="produce_guards_expression accepts an input that one of its guards rejects.")
    for reading in observation.read("guard location"):
        finding = from_reading("guards", observation, reading, "a line that uses the guarded input", Severity.COSMETIC)
        yield replace(finding, comparison=replace(finding.comparison, holds=f"actual != {reading.value!r}"))
    for sample in real_samples(observation, "trace", "call")[1:]:
        for difference in differences(sample.real, sample.got, promised_by(observation)):
            if not is_inner(difference.address):
                yield from_difference("guards", observation, sample, difference)
        if not failed_a_check(observation, sample):
            yield from leniency("guards", observation, sample)
        if sample.earlier:
            yield from value_findings("guards", observation, sample)
