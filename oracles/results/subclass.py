"""subclass: flattening round-trips, inner tensors are right, and size queries follow the dispatch policy."""

from collections.abc import Iterator

from shapefuzz.oracles.compare import (
    Oracle,
    crashes,
    differences,
    fixes_inner_sizes,
    from_answer,
    from_difference,
    real_samples,
)
from shapefuzz.oracles.execute.tracing import LiveTrace
from shapefuzz.oracles.finding import Finding, Severity
from shapefuzz.oracles.observation import Observation
from shapefuzz.oracles.properties import (
    ARGS,
    GRADIENTS,
    SHAPE,
    Property,
)
from shapefuzz.oracles.readers.tensors import inner_tensors, queries_reaching_python, round_trips
from shapefuzz.strategies.input_kinds import wrapper_class
from shapefuzz.strategies.model import Input

ROUND_TRIP = Property("round trip", round_trips, oracle="subclass")
PYTHON_QUERIES = Property("python queries", queries_reaching_python, oracle="subclass")


def ask(live: LiveTrace) -> None:
    for address, value in live.values.items():
        for wanted in (ROUND_TRIP, PYTHON_QUERIES) if inner_tensors(value) else ():
            live.ask(wanted, address, subject=address)


def check(observation: Observation) -> Iterator[Finding]:
    yield from crashes("subclass", observation)
    for answer in observation.read(ROUND_TRIP.name):
        if not answer.value:
            yield from_answer("subclass", observation, answer, True, Severity.WRONG)
    # Where plain tensors make the same detour, it is the program's own.
    if not (observation.control and observation.control.read("size expression")):
        for answer in observation.read("size expression"):
            yield from_answer("subclass", observation, answer, [], Severity.COSMETIC)
    asked = {
        ARGS.item(position): wrapper_class.queries_in_python(dict(spec.wrappers[-1].traits))
        for position, spec in enumerate(observation.case.inputs)
        if isinstance(spec, Input) and spec.wrappers and spec.wrappers[-1].family == "generated"
    }
    for answer in observation.read(PYTHON_QUERIES.name):
        if answer.subject in asked and asked[answer.subject] != answer.value:
            yield from_answer("subclass", observation, answer, asked[answer.subject], Severity.WRONG)
    if not fixes_inner_sizes(observation):
        return
    for sample in real_samples(observation, "trace", "call"):
        for difference in differences(sample.real, sample.got, ("type", *SHAPE)):
            if difference.address.inner and difference.address.step != GRADIENTS:
                yield from_difference("subclass", observation, sample, difference)


ORACLE = Oracle("subclass", check, ask, applies=lambda observation: bool(observation.case.families))
