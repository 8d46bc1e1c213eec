"""arithmetic: simplified expressions, value ranges and statically known truths agree with Python."""

from collections.abc import Iterator

from shapefuzz.oracles.compare import crashes, differences, eager_side, from_difference, real_samples, side_of
from shapefuzz.oracles.finding import Comparison, Finding, Severity
from shapefuzz.oracles.observation import Observation, name_at


def check(observation: Observation) -> Iterator[Finding]:
    yield from crashes("arithmetic", observation)
    for sample in real_samples(observation, "trace", "call"):
        for difference in differences(sample.real, sample.got, ("value",)):
            yield from_difference("arithmetic", observation, sample, difference)
        for reading in observation.read("range"):
            value, (low, high) = sample.real.facts.get(reading.subject, {}).get("value"), reading.value
            if value is not None and (value < low or value > high) and not _rounds_to(value, low, high):
                sides = eager_side(sample, reading.subject), side_of(observation, sample, reading.expression)
                yield Finding(
                    "arithmetic", observation.variant, Severity.WRONG, "range", name_at(reading.subject), str(value),
                    str(reading.value), Comparison(*sides, holds="actual[0] <= expected <= actual[1]"),
                    detail="The value lies outside the range that torch has derived for it.",
                )  # fmt: skip


def _rounds_to(value: float, *bounds: float) -> bool:
    """Bounds are read as floats, which are not exact."""
    return any(abs(value - bound) <= 1e-9 * abs(value) for bound in bounds)
