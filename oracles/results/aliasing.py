"""aliasing: the same tensors share storage as in eager, and a run does to its inputs what eager does."""

from collections.abc import Iterator
from dataclasses import replace

from shapefuzz.oracles.compare import Difference, Oracle, alias_differences, from_difference, real_samples
from shapefuzz.oracles.finding import Finding, Severity
from shapefuzz.oracles.observation import Observation, Sample
from shapefuzz.oracles.properties import ARGS, SHAPE, TENSOR_PROPERTIES, Address, Query

_OF_INPUTS = (*SHAPE, "stride", "storage_offset", "requires_grad")


def _shared_storage(sample: Sample) -> Iterator[Difference]:
    for difference in alias_differences(sample.real, sample.got):
        # As with its strides, no value can depend on whose storage an empty tensor has.
        empty = 0 in sample.real.properties[difference.address]["size"]
        yield replace(difference, severity=Severity.COSMETIC) if empty else difference


def _writes(sample: Sample) -> Iterator[Difference]:
    for position, (wanted, got) in enumerate(zip(sample.real.mutated, sample.got.mutated, strict=False)):
        if wanted != got:
            yield Difference(ARGS.item(position), "mutated", Address("mutated").item(position), wanted, got)


def _input_metadata(sample: Sample) -> Iterator[Difference]:
    for address, wanted in sample.real.properties.items():
        got = sample.got.properties.get(address, wanted) if not address.step else wanted
        for name in [name for name in _OF_INPUTS if wanted.get(name) != got.get(name)][:1]:
            yield Difference(address, f"input {name}", TENSOR_PROPERTIES[name].of(address), wanted[name], got[name])
        if wanted.get("state") != got.get("state"):
            yield Difference(
                address, "input state", Query("python_state({})", (address,)), wanted["state"], got["state"]
            )


def check(observation: Observation) -> Iterator[Finding]:
    traced, called = real_samples(observation, "trace")[:1], real_samples(observation, "call")
    for samples, compare in (
        (traced + called if observation.variant.keeps_aliasing else [], _shared_storage),
        (traced, _writes),
        (called + real_samples(observation, "replay") if observation.variant.real_results else [], _input_metadata),
    ):
        for sample in samples:
            yield from (from_difference("aliasing", observation, sample, difference) for difference in compare(sample))


ORACLE = Oracle("aliasing", check)
