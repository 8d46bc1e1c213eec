"""Running a one-step example and its variations, for `check_op`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, cycle, islice

from shapefuzz.checks.constraints import Constraints
from shapefuzz.checks.op.schema import ALIAS_ERROR
from shapefuzz.checks.op.variations import named_variations, variations
from shapefuzz.checks.result import NoVerdict
from shapefuzz.checks.session import Session
from shapefuzz.oracles.execute.eager import Eager
from shapefuzz.oracles.finding import Side
from shapefuzz.oracles.judge import quietly
from shapefuzz.oracles.skips import Skip, Skipped
from shapefuzz.strategies.generate.probes import grown, is_modest
from shapefuzz.strategies.model import RAMP, Arguments, Case, Given, substitute, tensors_of
from shapefuzz.triage.edits.inputs import drop_calls, drop_dims, drop_gradients, shrink_sizes, simplify_inputs
from shapefuzz.triage.reduce import Edit

ALL_PATHS = ("fake.static", "cached.warm", "proxy.symbolic", "compile.dynamic", "export.nonstrict")
# Compiling is expensive, so most variations stop short of it.
_TURNS = (
    ("fake.symbolic",), ("proxy.symbolic",), ("fake.symbolic",), ("cached.warm",), ("fake.symbolic",),
    ("fake.symbolic", "compile.dynamic"), ("fake.symbolic",), ("proxy.symbolic",),
)  # fmt: skip
# An op need not have one.
_NO_BACKWARD = re.compile("no autograd formula was registered|derivative for .* is not implemented")


def _plain_data(case: Case) -> Iterator[Case]:
    """Data that the message can show in full."""
    for spec in tensors_of(case.inputs):
        if isinstance(spec.values, Given) or len(spec.values) > len(RAMP):
            for values in (RAMP, (0, 1), (1,), tuple(spec.values[: len(RAMP)])):
                calls = [
                    substitute(c, replace(s, values=values))
                    for c in case.calls
                    for s in tensors_of(c)
                    if s.name == spec.name
                ]
                yield case.with_calls(calls)


INPUT_EDITS: tuple[Edit, ...] = (
    drop_calls,
    drop_gradients,
    simplify_inputs,
    drop_dims,
    shrink_sizes,
    _plain_data,
)


def eager_refusal(session: Session, case: Case, backward: bool = False) -> str | None:
    def announce(stage: str, call: Arguments, earlier: tuple[Arguments, ...]) -> None:
        session.executor.on_run(case, Side(stage, "real", call))

    try:
        with quietly():
            failure = Eager(case, announce, admits=session.executor.admits).outcome(case.inputs, backward).failure
    except Skipped as reason:
        return str(reason)
    return f"{failure.kind}: {failure.message}" if failure else None


def run_example(session: Session, case: Case) -> None:
    session.run(replace(case, probes=(grown(case.inputs, 1), grown(case.inputs, 12))), ALL_PATHS)
    if not session.unreduced and (refusal := eager_refusal(session, case)):
        raise NoVerdict(f"eager gives no result for the example: {refusal}")
    if (refusal := eager_refusal(session, case, backward=True)) and not _NO_BACKWARD.search(refusal):
        session.undone.append(f"the op or its backward raises at the example, in eager: {refusal}")


def run_variations(session: Session, example: Case, count: int, constraints: Constraints, may_write: bool) -> None:
    seen = {example}

    def usable(case: Case) -> bool:
        fresh = case not in seen and is_modest(case.inputs, example.inputs)
        seen.add(case)
        refusal = eager_refusal(session, case) if fresh else "seen"
        if refusal == Skip.INPUT_METADATA and not (may_write or session.undone):
            sizes = [list(spec.sizes) for spec in tensors_of(case.inputs)]
            session.undone.append(f"at sizes {sizes} the kernel changes an input's sizes or strides in place")
        return refusal is None or bool(ALIAS_ERROR.search(refusal))

    drawn = islice(filter(usable, variations(session.result.seed, example, constraints.step)), count)
    valid = chain(filter(usable, named_variations(example, constraints)), drawn)
    before = session.result.cases
    for case, variants in zip(valid, cycle(_TURNS)):
        session.run(case, variants)
    if session.result.cases == before:
        session.result.notes.append("the kernel and the constraints allow no variation of the example")
