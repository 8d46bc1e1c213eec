"""A trace that takes an unbacked size for what it is not may fail on that, before its run-time check can say so."""

from dataclasses import replace
from itertools import takewhile

from shapefuzz.oracles.paths.eager import BROKEN_ASSUMPTION, Eager, Unusable
from shapefuzz.oracles.paths.tracing import observe_trace
from shapefuzz.oracles.paths.variants import is_symbolic
from shapefuzz.strategies.model import Argument, Input, path_of


def _backed(spec: Argument) -> Argument:
    return replace(spec, dims=("static",) * len(spec.dims)) if isinstance(spec, Input) else spec


def assumes_wrongly_before(step: str | None, variant: str, eager: Eager) -> bool:
    """Whether the steps before this one make an assumption that the example breaks."""
    case = eager.case
    earlier = tuple(takewhile(lambda other: other.name != step, case.steps)) if step else ()
    if not (outputs := tuple(other.name for other in earlier if other.returnable)):
        return False
    heeds_marks = is_symbolic(variant) and path_of(variant) != "export"
    example = case.inputs if heeds_marks else tuple(map(_backed, case.inputs))
    prefix = replace(case, steps=earlier, outputs=outputs).with_calls([example])
    try:
        observe_trace(prefix, "fake.symbolic", Eager(prefix, probing=False, admits=eager.admits))
    except Unusable as reason:
        return str(reason) == BROKEN_ASSUMPTION
    return False
