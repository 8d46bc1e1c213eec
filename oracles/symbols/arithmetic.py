"""arithmetic: simplified expressions, value ranges and statically known truths agree with Python."""

from collections.abc import Iterator

import torch

from shapefuzz.oracles.compare import Oracle, crashes, differences, eager_side, from_difference, real_samples, side_of
from shapefuzz.oracles.execute.tracing import LiveTrace
from shapefuzz.oracles.finding import Comparison, Finding, Severity
from shapefuzz.oracles.observation import Observation
from shapefuzz.oracles.properties import Property
from shapefuzz.oracles.readers.symbols import value_range

RANGE = Property("range", value_range, oracle="arithmetic")


def ask(live: LiveTrace) -> None:
    for address, value in live.values.items():
        if address.step and not isinstance(value, torch.Tensor):
            live.ask(RANGE, address, subject=address)


def check(observation: Observation) -> Iterator[Finding]:
    yield from crashes("arithmetic", observation)
    for sample in real_samples(observation, "trace", "call"):
        for difference in differences(sample.real, sample.got, ("value",)):
            yield from_difference("arithmetic", observation, sample, difference)
        for answer in observation.read(RANGE.name):
            assert answer.subject
            value, (low, high) = sample.real.properties.get(answer.subject, {}).get("value"), answer.value
            if value is not None and (value < low or value > high) and not _rounds_to(value, low, high):
                sides = eager_side(sample, answer.subject), side_of(observation, sample, answer.query)
                yield Finding(
                    "arithmetic", observation.variant.name, Severity.WRONG, "range", answer.subject.step, str(value),
                    str(answer.value), Comparison(*sides, holds="actual[0] <= expected <= actual[1]"),
                    detail="The value lies outside the range that torch has derived for it.",
                )  # fmt: skip


def _rounds_to(value: float, *bounds: float) -> bool:
    """Bounds are read as floats, which are not exact."""
    return any(abs(value - bound) <= 1e-9 * abs(value) for bound in bounds)


ORACLE = Oracle("arithmetic", check, ask)
