"""subclass: flattening round-trips, inner tensors are right, and size queries follow the dispatch policy."""

from collections.abc import Iterator

from shapefuzz.oracles.compare import SHAPE, crashes, differences, from_difference, from_reading, is_inner, real_samples
from shapefuzz.oracles.finding import Finding, Severity
from shapefuzz.oracles.observation import Observation, name_at
from shapefuzz.strategies.input_kinds import wrapper_class
from shapefuzz.strategies.model import Input, tensors_of


def check(observation: Observation) -> Iterator[Finding]:
    yield from crashes("subclass", observation)
    for reading in observation.read("round trip"):
        if not reading.value:
            yield from_reading("subclass", observation, reading, True, Severity.WRONG)
    # Where plain tensors make the same detour, it is the program's own.
    if not (observation.control and observation.control.read("size expression")):
        for reading in observation.read("size expression"):
            yield from_reading("subclass", observation, reading, [], Severity.COSMETIC)
    asked = {
        f"args[{position}]": wrapper_class.queries_in_python(dict(spec.wrappers[-1].traits))
        for position, spec in enumerate(observation.case.inputs)
        if isinstance(spec, Input) and spec.wrappers and spec.wrappers[-1].family == "generated"
    }
    for reading in observation.read("python queries"):
        if asked.get(reading.subject, reading.value) != reading.value:
            yield from_reading("subclass", observation, reading, asked[reading.subject], Severity.WRONG)
    # How a padded or packed class stores a result depends on the ops used, which any but a static trace may change.
    traits = {value for spec in tensors_of(observation.case.inputs) for w in spec.wrappers for _, value in w.traits}
    if traits & {"padded", "packed"} and observation.variant not in ("fake.static", "cached.static", "cached.twin"):
        return
    for sample in real_samples(observation, "trace", "call"):
        for difference in differences(sample.real, sample.got, ("type", *SHAPE)):
            if is_inner(difference.address) and name_at(difference.address) != "gradients":
                yield from_difference("subclass", observation, sample, difference)
