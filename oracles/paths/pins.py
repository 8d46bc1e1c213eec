"""Dynamic dims that a trace has pinned to a constant for no reason."""

from collections.abc import Iterator
from dataclasses import replace

from shapefuzz.oracles.failure import describe
from shapefuzz.oracles.observation import Reading
from shapefuzz.oracles.paths import variants
from shapefuzz.oracles.paths.eager import Eager, Unusable
from shapefuzz.oracles.paths.traced import Trace
from shapefuzz.oracles.readers import has_symbols
from shapefuzz.strategies.case.source import build_program
from shapefuzz.strategies.case.syntax import is_arithmetic
from shapefuzz.strategies.generate.probes import with_size
from shapefuzz.strategies.model import Arguments, Case, Input

Place = tuple[int, int]


def _pinned(call: Arguments, trace: Trace) -> dict[Place, int]:
    return {
        (position, dim): size
        for position, spec in enumerate(call)
        if isinstance(spec, Input)
        for dim, (size, kind) in enumerate(zip(spec.sizes, spec.dims, strict=True))
        if kind != "static" and size > 1 and not has_symbols(trace.args[position].size(dim))
    }


def needless_pins(trace: Trace, eager: Eager) -> Iterator[Reading]:
    """The control: eager has the same structure at three other sizes, and a trace there pins the dim as well."""
    case = eager.case
    if any(is_arithmetic(step.code) or "torch.cond" in step.code for step in case.steps):
        return
    every_value = Eager(replace(case, outputs=tuple(step.name for step in case.steps)), admits=eager.admits)
    places = {size: place for place, size in reversed(_pinned(case.inputs, trace).items())}
    for size, (position, dim) in places.items():
        others = [with_size(case.inputs, size, factor * size) for factor in (2, 3, 5)]
        try:
            outcomes = [every_value.outcome(call) for call in (case.inputs, *others)]
        except Unusable:
            continue
        alike = all(not outcome.failure and outcome.facts.keys() == outcomes[0].facts.keys() for outcome in outcomes)
        if alike and (step := _step_that_pins(case, others[-1], (position, dim))):
            expression = f"'a symbol' if has_symbols(args[{position}].size({dim})) else 'a constant'"
            yield Reading("pinned", expression, "a constant", f"out['{step}']")
            return


def _step_that_pins(case: Case, call: Arguments, place: Place) -> str | None:
    for count, step in enumerate(case.steps, start=1):
        prefix = replace(case, steps=case.steps[:count], outputs=())
        try:
            trace = variants.start("fake.symbolic", prefix, build_program(prefix), call)()
        except Exception as error:
            describe(error, prefix)
            return None
        if place in _pinned(call, trace):
            return step.name
    return None
