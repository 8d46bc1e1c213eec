"""unbacked: real sizes lie in the declared ranges, symbols are bound, and run-time asserts fire."""

from collections.abc import Iterator

from shapefuzz.oracles.compare import crashes, eager_side, leniency, real_samples, side_of
from shapefuzz.oracles.finding import Comparison, Finding, Severity
from shapefuzz.oracles.observation import Observation, Sample, name_at

_IN_RANGE = "all(low <= size <= high for size, (low, high) in zip(expected, actual))"


def failed_a_check(observation: Observation, sample: Sample) -> bool:
    failure = sample.real.failure
    return bool(observation.has_unbacked and failure and "_check" in failure.frames)


def check(observation: Observation) -> Iterator[Finding]:
    yield from crashes("unbacked", observation)
    for sample in real_samples(observation, "call"):
        if failed_a_check(observation, sample):
            yield from leniency("unbacked", observation, sample)
    for sample in real_samples(observation, "trace"):
        for reading in observation.read("size ranges"):
            sizes = sample.real.facts.get(reading.subject, {}).get("size", ())
            if any(not low <= size <= high for size, (low, high) in zip(sizes, reading.value, strict=False)):
                expected = eager_side(sample, f"tuple({reading.subject}.shape)")
                comparison = Comparison(expected, side_of(observation, sample, reading.expression), _IN_RANGE)
                yield Finding(
                    "unbacked", observation.variant, Severity.WRONG, "size range", name_at(reading.subject), str(sizes),
                    str(reading.value), comparison,
                    detail="A real size lies outside the range that the trace declares for it.",
                )  # fmt: skip
