"""Observing the compile and export paths: call the result several times, beside eager."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from shapefuzz.oracles.failure import describe
from shapefuzz.oracles.observation import Observation, Outcome, Reading, Sample
from shapefuzz.oracles.paths import variants
from shapefuzz.oracles.paths.behaviour import behaviours
from shapefuzz.oracles.paths.compiled import size_units
from shapefuzz.oracles.paths.eager import BROKEN_ASSUMPTION, Eager, Unusable
from shapefuzz.oracles.paths.guard_origins import dynamo_guards, misplaced_guards
from shapefuzz.oracles.paths.probing import distinct_probes
from shapefuzz.oracles.readers import (
    compilations,
    has_symbols,
    has_unbacked_symbols,
    numbers_in,
    recording,
    roundabout_sizes,
)
from shapefuzz.strategies.case.source import build_program, dims_of
from shapefuzz.strategies.case.syntax import operators_in
from shapefuzz.strategies.generate.probes import neighbours, with_other_data, with_size
from shapefuzz.strategies.input_kinds.layout import resized
from shapefuzz.strategies.model import Arguments, Case, Input, unwrapped

_INPUT_REJECTED = re.compile(r"Guard failed|Expected input at|Expected input .* to be")
_ASSUMPTION_BROKEN = re.compile(r"Runtime assertion failed|Invalid value range")


def _reset() -> None:
    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()
    FakeTensorMode.cache_clear()


def observe_compile(case: Case, variant: str, eager: Eager, is_control: bool = False) -> Observation:
    _reset()
    observation = Observation(case, variant)
    graphs: list[Any] = []
    compiled = variants.start(variant, case, build_program(case), case.inputs, recording(case.backend, graphs))()
    earlier: tuple[Arguments, ...] = ()
    for call in case.calls:
        try:
            sample = eager.sample("call", call, compiled, earlier=earlier, keep_data=variant != "compile.in_fake_mode")
        except Unusable:
            if not earlier:
                raise
            continue
        observation.samples.append(_with_assumptions_declared(sample))
        observation.readings.append(Reading("compilations", "compilations()", compilations()))
        if sample.got.failure:
            break
        earlier += (call,)
    observation.probes = len(observation.samples) - 1
    for env in (recorded.env for recorded in graphs):
        observation.has_unbacked |= has_unbacked_symbols(env)
        observation.guards += dynamo_guards(env)
        observation.behaviours.update(behaviours(env))
    if graphs and variant in ("compile.dynamic", "compile.marked"):
        observation.readings += misplaced_guards(case, graphs[0].env)
        observation.symbolic_steps = _symbolic_names(case, graphs[0].values)
        if "dtensor" in case.families or is_control:
            observation.readings += _drifted_sizes(case, eager, graphs[0])
    refused = any(s.got.failure and s.got.failure.kind == "ConstraintViolationError" for s in observation.samples)
    if set(case.families) - {"parameter"} and (refused or compilations() > 1 or observation.read("size expression")):
        plain = case.with_calls([unwrapped(call) for call in case.calls])
        observation.control = observe_compile(plain, variant, Eager(plain), is_control=True)
    return observation


def _symbolic_names(case: Case, values: dict[str, Any]) -> frozenset[str]:
    """Dynamo names nodes after the variables that they come from or go to."""
    names = {spec.name for spec in case.inputs} | {step.name for step in case.steps}
    symbolic = (name.lower() for name, value in values.items() if has_symbols(value))
    return frozenset(names & {name.removeprefix("l_").strip("_") for name in symbolic})


def _drifted_sizes(case: Case, eager: Eager, recorded: Any) -> Iterator[Reading]:
    """Sizes that the trace makes a detour to, where eager at the next size up still gives the input's size."""
    for _, size in roundabout_sizes(recorded)[:1]:
        try:
            here, there = eager.run(case.inputs)[1], eager.run(with_size(case.inputs, size, size + 1))[1]
        except Unusable:
            return
        sizes = numbers_in(here), numbers_in(there)
        if len(sizes[0]) == len(sizes[1]) and all(b == a + 1 for a, b in zip(*sizes, strict=True) if a == size):
            yield Reading("size expression", "roundabout_sizes(graphs[0])", roundabout_sizes(recorded))


def _with_assumptions_declared(sample: Sample) -> Sample:
    """Unbacked sizes are assumed not to broadcast, and the like; a run-time assert says so by design."""
    failure = sample.got.failure
    if failure and _ASSUMPTION_BROKEN.search(failure.message):
        sample.got = Outcome(replace(failure, refusal=BROKEN_ASSUMPTION))
    return sample


def observe_export(case: Case, variant: str, eager: Eager) -> Observation:
    _reset()
    observation = Observation(case, variant)
    real = eager.outcome(case.inputs)
    run = variants.start(variant, case, build_program(case), case.inputs)
    eager.announce("call", case.inputs, ())
    try:
        module = run()
    except Exception as error:
        observation.samples.append(Sample("call", case.inputs, real, Outcome(describe(error, case))))
        return observation
    values = [node.meta.get("val") for node in module.graph.nodes]
    observation.has_unbacked = any(re.search(r"\bu\d", str(number)) for number in numbers_in(values))
    for call in (case.inputs, *_export_probes(case, variant, eager, observation.has_unbacked)):
        try:
            sample = eager.sample("call", call, module)
        except Unusable:
            continue
        observation.probes += call != case.inputs
        rejected = sample.got.failure and _INPUT_REJECTED.search(sample.got.failure.message)
        if (
            not rejected
            or call == case.inputs
            or (variant == "export.ranged" and _one_graph_serves(case, real, sample))
        ):
            observation.samples.append(_with_assumptions_declared(sample))
    return observation


def _one_graph_serves(case: Case, example: Outcome, sample: Sample) -> bool:
    """Where the program itself branches on sizes, or gives more results or dims, a guard is right to reject."""
    if any(operators_in(step.code) & {"if", "min", "max"} for step in case.steps):
        return False
    ranks = [{at: len(row.get("size", ())) for at, row in side.facts.items()} for side in (example, sample.real)]
    return ranks[0] == ranks[1]


def _export_probes(case: Case, variant: str, eager: Eager, has_unbacked: bool) -> Iterator[Arguments]:
    """Export promises nothing for other layouts or aliasing, nor for sizes 0 and 1 unless declared."""
    units = size_units(eager.untouched_inputs(case.inputs), dims_of(case.inputs))

    def promised(call: Arguments) -> bool:
        scale: dict[int, float] = {}
        for example, spec in zip(case.inputs, call, strict=True):
            if not isinstance(example, Input) or not isinstance(spec, Input):
                if variant == "export.ranged" and spec != example:
                    return False
                continue
            if spec != replace(resized(example, spec.sizes), values=spec.values):
                return False
            for old, new, kind in zip(example.sizes, spec.sizes, example.dims, strict=True):
                if kind == "static" or old < 2:
                    allowed = new == old
                elif variant == "export.ranged":
                    unit = new * units[old] / old
                    allowed = unit.is_integer() and 1 <= unit <= 64 and scale.setdefault(units[old], unit) == unit
                else:
                    allowed = new > 1
                if not allowed:
                    return False
        return True

    data = with_other_data(case.inputs) if has_unbacked else iter(())
    further = filter(promised, chain(data, neighbours(case.inputs))) if eager.probing else iter(())
    return filter(promised, distinct_probes(case, further))
