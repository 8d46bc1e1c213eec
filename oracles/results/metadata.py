"""metadata: at the example, a trace or a compiled call gives eager's sizes, strides, dtypes and flags."""

from collections.abc import Iterator

from shapefuzz.oracles.compare import METADATA, SHAPE, differences, from_difference, is_inner, real_samples
from shapefuzz.oracles.finding import Finding
from shapefuzz.oracles.observation import Observation
from shapefuzz.strategies.model import compiles


def promised_by(observation: Observation) -> tuple[str, ...]:
    """The facts that a variant has to get right."""
    if observation.variant == "compile.in_fake_mode":
        return SHAPE
    if compiles(observation.variant):
        # Where in its storage a fresh result starts is the compiler's choice, and so are lazy bits.
        return ("type", *SHAPE, "stride", "device", "requires_grad")
    return METADATA


def check(observation: Observation) -> Iterator[Finding]:
    for sample in real_samples(observation, "trace", "call")[:1]:
        for difference in differences(sample.real, sample.got, promised_by(observation)):
            if not is_inner(difference.address):
                yield from_difference("metadata", observation, sample, difference)
