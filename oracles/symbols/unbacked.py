"""unbacked: real sizes lie in the declared ranges, symbols are bound, and run-time asserts fire."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from shapefuzz.oracles.compare import Oracle, crashes, eager_side, from_answer, leniency, real_samples, side_of
from shapefuzz.oracles.execute.tracing import FALSE_ASSERT, LiveTrace
from shapefuzz.oracles.finding import Comparison, Finding, Severity
from shapefuzz.oracles.observation import Observation, Sample
from shapefuzz.oracles.properties import TENSOR_PROPERTIES, Property
from shapefuzz.oracles.readers.symbols import value_range
from shapefuzz.oracles.readers.tensors import inner_tensors

_IN_RANGE = "all(low <= size <= high for size, (low, high) in zip(expected, actual))"


def failed_a_check(observation: Observation, sample: Sample) -> bool:
    failure = sample.real.failure
    return bool(observation.has_unbacked and failure and "_check" in failure.frames)


SIZE_RANGES = Property(
    "size ranges", lambda t: [*map(value_range, t.shape)], "[*map(value_range, {}.shape)]", "arithmetic"
)


def ask(live: LiveTrace) -> None:
    for address, value in live.values.items() if live.observation.has_unbacked else ():
        is_result_or_subclass = address.step or inner_tensors(value)
        if is_result_or_subclass and isinstance(value, torch.Tensor) and not value.is_nested:
            live.ask(SIZE_RANGES, address, subject=address)


def check(observation: Observation) -> Iterator[Finding]:
    yield from crashes("unbacked", observation)
    for sample in real_samples(observation, "call"):
        if failed_a_check(observation, sample):
            yield from leniency("unbacked", observation, sample)
    for sample in real_samples(observation, "trace"):
        for answer in observation.read(FALSE_ASSERT):
            call, condition = answer.value
            if call == sample.call:
                comparison = Comparison("True", side_of(observation, sample, answer.query, evaluate=True))
                finding = from_answer("unbacked", observation, replace(answer, value=False), True, Severity.WRONG)
                yield replace(
                    finding,
                    comparison=comparison,
                    detail=f"The fake kernel asserts {condition}, which the real result breaks.",
                )
        for answer in observation.read(SIZE_RANGES.name):
            assert answer.subject
            sizes = sample.real.properties.get(answer.subject, {}).get("size", ())
            if any(not low <= size <= high for size, (low, high) in zip(sizes, answer.value, strict=False)):
                expected = eager_side(sample, TENSOR_PROPERTIES["size"].of(answer.subject))
                comparison = Comparison(expected, side_of(observation, sample, answer.query), _IN_RANGE)
                yield Finding(
                    "unbacked", observation.variant.name, Severity.WRONG, "size range", answer.subject.step, str(sizes),
                    str(answer.value), comparison,
                    detail="A real size lies outside the range that the trace declares for it.",
                )  # fmt: skip


ORACLE = Oracle("unbacked", check, ask, applies=lambda observation: observation.has_unbacked)
