"""Independent programs as one case. A compile has a large fixed cost, which they then share."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

from shapefuzz.strategies.case.codec import MAX_INPUTS
from shapefuzz.strategies.case.source import build_inputs, build_program
from shapefuzz.strategies.case.syntax import renamed
from shapefuzz.strategies.generate.ops.division import refusing_overflow
from shapefuzz.strategies.input_kinds.registry import kind_of
from shapefuzz.strategies.model import Argument, Arguments, Case, Input, Step


def runs_in_eager(case: Case, call: Arguments) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"), refusing_overflow(case.steps):
            build_program(case)(*build_inputs(call))
    except Exception:  # Eager may refuse a value for any reason.
        return False
    return True


def renumbered(case: Case, first_input: int = 0, first_step: int = 0) -> Case:
    names = {spec.name: f"{kind_of(spec).prefix}{i}" for i, spec in enumerate(case.inputs, first_input)}
    names |= {step.name: f"v{i}" for i, step in enumerate(case.steps, first_step)}

    def rename(spec: Argument) -> Argument:
        if isinstance(spec, Input):
            spec = replace(spec, alias_of=names.get(spec.alias_of or ""), same_as=names.get(spec.same_as or ""))
        return replace(spec, name=names[spec.name])

    steps = tuple(Step(names[step.name], renamed(step.code, names), step.region) for step in case.steps)
    case = replace(case, steps=steps, outputs=tuple(names[name] for name in case.outputs))
    return case.with_calls([tuple(map(rename, call)) for call in case.calls])


def side_by_side(cases: Sequence[Case]) -> Case:
    """Each call is one of each case. A call that eager refuses is left out, as it would cost the others a verdict."""
    calls_by_case: list[list[Arguments]] = []
    joined = replace(cases[0], inputs=(), steps=(), outputs=())
    for case in cases:
        case = renumbered(case, len(joined.inputs), len(joined.steps))
        if len(joined.inputs + case.inputs) <= MAX_INPUTS:
            calls_by_case.append([case.inputs, *(call for call in case.probes if runs_in_eager(case, call))])
            inputs, steps, outputs = (
                joined.inputs + case.inputs,
                joined.steps + case.steps,
                joined.outputs + case.outputs,
            )
            joined = replace(joined, inputs=inputs, steps=steps, outputs=outputs)
    turns = range(max(map(len, calls_by_case)))
    return joined.with_calls([sum((calls[turn % len(calls)] for calls in calls_by_case), ()) for turn in turns])
