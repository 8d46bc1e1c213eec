"""values: replayed graphs and compiled calls give eager's values and gradients."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from shapefuzz.oracles.compare import Difference, Oracle, differences, from_difference, real_samples
from shapefuzz.oracles.execute.eager import same_data
from shapefuzz.oracles.finding import Finding
from shapefuzz.oracles.observation import Observation, Sample
from shapefuzz.oracles.properties import GRADIENTS, SHAPE, Query
from shapefuzz.oracles.tolerance import distance
from shapefuzz.strategies.case.syntax import mutates, names_in, op_name
from shapefuzz.strategies.generate.ops.table import ARBITRARY_VALUES, OVERLAPPING_VIEWS
from shapefuzz.strategies.model import Case, tensors_of


def _arbitrary(case: Case) -> set[str | None]:
    """The names that have no single right value. None stands for the inputs."""
    everything: set[str | None] = {None, GRADIENTS, *(step.name for step in case.steps)}
    # The fake process group moves no data.
    if "dtensor" in case.families:
        return everything
    # What a write to memory that overlaps itself leaves there is undefined.
    expands = any(0 in spec.strides for call in case.calls for spec in tensors_of(call))
    expands |= any(op_name(step.code) in OVERLAPPING_VIEWS for step in case.steps)
    if expands and any(mutates(step.code) for step in case.steps):
        return everything
    tainted: set[str | None] = set()
    for step in case.steps:
        if op_name(step.code) in ARBITRARY_VALUES or names_in(step.code) & tainted:
            if any(mutates(other.code) for other in case.steps):
                return everything
            tainted |= {step.name, GRADIENTS}
    return tainted


def _within_rounding(real: torch.Tensor, got: torch.Tensor, precise: torch.Tensor | None) -> bool:
    """Whether `got` is about as near to the float64 result as eager is."""
    if precise is None or precise.shape != real.shape or precise.dtype == real.dtype:
        return False
    finite = real.isfinite() & precise.isfinite()
    if not finite.any():
        return True
    errors = [(side.to(precise.dtype) - precise)[finite].abs().max() for side in (real, got)]
    return bool(errors[1] <= 4 * errors[0] + 4 * torch.finfo(real.dtype).eps * precise[finite].abs().max())


def value_findings(oracle: str, observation: Observation, sample: Sample) -> Iterator[Finding]:
    if sample.precise is None:
        return
    arbitrary = _arbitrary(observation.case)
    for address, real in sample.real.data.items():
        got = sample.got.data.get(address)
        if address in sample.nondeterministic or address.step in arbitrary:
            continue
        if got is None or (got.shape, got.dtype) != (real.shape, real.dtype):
            continue
        telling, precise = distance(real, got) > 4 * sample.tolerance[address], sample.precise.data.get(address)
        if not same_data(real[telling], got[telling]) and not _within_rounding(real, got, precise):
            expected, actual = (str(side.flatten()[:12].tolist()) for side in (real, got))
            difference = Difference(address, "values", Query("{}.detach()", (address,)), expected, actual)
            finding = from_difference(oracle, observation, sample, difference)
            yield replace(finding, comparison=replace(finding.comparison, holds="close(expected, actual)"))


def check(observation: Observation) -> Iterator[Finding]:
    for sample in real_samples(observation, "replay", "call"):
        if sample.stage == "replay":
            for difference in differences(sample.real, sample.got, (*SHAPE, "value")):
                yield from_difference("values", observation, sample, difference)
        # A wrong value after earlier calls is a graph that its guards let through.
        if not sample.earlier:
            yield from value_findings("values", observation, sample)


ORACLE = Oracle("values", check)
