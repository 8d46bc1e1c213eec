"""Observing an exported program: call it at the inputs that export promises to take, beside eager."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from shapefuzz.oracles.execute.calling import reset
from shapefuzz.oracles.execute.eager import Eager
from shapefuzz.oracles.execute.probing import distinct_probes
from shapefuzz.oracles.failure import describe
from shapefuzz.oracles.observation import Observation, Outcome, Sample
from shapefuzz.oracles.readers.runs import size_units
from shapefuzz.oracles.readers.symbols import numbers_in
from shapefuzz.oracles.skips import Skipped
from shapefuzz.oracles.variant import Variant
from shapefuzz.strategies.case.source import build_program, dims_of
from shapefuzz.strategies.case.syntax import operators_in
from shapefuzz.strategies.generate.probes import neighbours, with_other_data
from shapefuzz.strategies.input_kinds.layout import resized
from shapefuzz.strategies.model import Arguments, Case, Input, Module

_INPUT_REJECTED = re.compile(r"Guard failed|Expected input at|Expected input .* to be")


def observe_export(case: Case, variant: Variant, eager: Eager) -> Observation:
    reset()
    observation = Observation(case, variant)
    real = eager.outcome(case.inputs)
    run = variant.prepare(case, build_program(case), case.inputs)
    eager.announce("call", case.inputs, ())
    try:
        module = run()
    except Exception as error:
        observation.samples.append(Sample("call", case.inputs, real, Outcome(describe(error, case))))
        return observation
    values = [node.meta.get("val") for node in module.graph.nodes]
    observation.has_unbacked = any(re.search(r"\bu\d", str(number)) for number in numbers_in(values))
    probes = () if variant.example_only else _export_probes(case, variant, eager, observation.has_unbacked)
    for call in (case.inputs, *probes):
        try:
            sample = eager.sample("call", call, module)
        except Skipped:
            if call == case.inputs:
                raise
            continue
        observation.probes += call != case.inputs
        rejected = sample.got.failure and _INPUT_REJECTED.search(sample.got.failure.message)
        if (
            not rejected
            or call == case.inputs
            or (variant.declares_ranges and _must_accept_whole_range(case, real, sample))
        ):
            observation.samples.append(sample)
    return observation


def _must_accept_whole_range(case: Case, example: Outcome, sample: Sample) -> bool:
    """Where the program itself branches on sizes, or gives more results or dims, a guard is right to reject."""
    if any(operators_in(step.code) & {"if", "min", "max"} for step in case.steps):
        return False
    ranks = [{at: len(row.get("size", ())) for at, row in side.properties.items()} for side in (example, sample.real)]
    return ranks[0] == ranks[1]


def _export_probes(case: Case, variant: Variant, eager: Eager, has_unbacked: bool) -> Iterator[Arguments]:
    """Export promises nothing for other layouts, aliasing or training modes, nor for sizes 0 and 1 unless declared."""
    units = size_units(eager.untouched_inputs(case.inputs), dims_of(case.inputs))

    def promised(call: Arguments) -> bool:
        scale: dict[int, float] = {}
        for example, spec in zip(case.inputs, call, strict=True):
            if not isinstance(example, Input) or not isinstance(spec, Input):
                if spec != example and (variant.declares_ranges or isinstance(spec, Module)):
                    return False
                continue
            if spec != replace(resized(example, spec.sizes), values=spec.values):
                return False
            for old, new, kind in zip(example.sizes, spec.sizes, example.dims, strict=True):
                if kind == "static" or old < 2:
                    allowed = new == old
                elif variant.declares_ranges:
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
