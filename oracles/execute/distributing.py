"""Observing DTensors on all ranks. The reference is the same program on plain tensors."""

from dataclasses import replace

from shapefuzz.oracles.execute.eager import Eager
from shapefuzz.oracles.observation import Observation
from shapefuzz.oracles.skips import Skip, Skipped
from shapefuzz.oracles.variant import Variant
from shapefuzz.strategies.input_kinds.layout import contiguous
from shapefuzz.strategies.model import Case, Input, shares_memory, unwrapped


def observe_ranks(case: Case, variant: Variant, eager: Eager) -> Observation:
    overlapping = shares_memory(case.inputs)
    dense = tuple(
        replace(s, view=None, strides=contiguous(s.sizes)) if isinstance(s, Input) else s for s in case.inputs
    )
    plain = Eager(case.with_calls([unwrapped(dense)]), eager.announce)
    if case.families != ("dtensor",) or overlapping or plain.outcome(plain.case.inputs).failure:
        raise Skipped(Skip.NO_PLAIN_RUN)
    needs_backward = plain.has_backward(plain.case.inputs)
    # A view has other placements than its base, so DTensor is asked about the inputs as the ranks get them.
    if eager.outcome(dense, needs_backward).failure:
        raise Skipped(Skip.DTENSOR_REFUSES)
    function = variant.prepare(case, eager.program, case.inputs)()
    return Observation(case, variant, [plain.sample("call", plain.case.inputs, function)])
