"""Drawing around a known bug that keeps firing, so that it neither uses up triage nor hides what lies behind it."""

from collections.abc import Sequence
from random import Random

from shapefuzz.oracles.facts.steps import facts_of
from shapefuzz.oracles.signature import Signature
from shapefuzz.oracles.traits import CLASS_HAS, OF_INPUTS, input_traits
from shapefuzz.strategies.case.syntax import op_in
from shapefuzz.strategies.model import Case, compiles
from shapefuzz.triage.edits.triggers import inputs_without

# The rest go on meeting the bug's triggers, which a new fault may need too.
_SHARE_CHANGED = 0.75
# Without these a case would no longer test what its profile is for.
_KEPT = {"dynamic", "wrapper", "gradient"}


def around(case: Case, avoided: Sequence[Signature], seed: str) -> Case:
    """The case, less one trigger of each bug that it would meet, where eager still takes it then."""
    rng, ops = Random(seed), {op_in(case, step.code) for step in case.steps}
    for bug in avoided if rng.random() < _SHARE_CHANGED else ():
        # A compiler meets the bugs of the layers under it too.
        is_on_its_path = any(variant.startswith(bug.path) for variant in case.variants)
        reaches = is_on_its_path or bug.raise_site or (bug.op in ops and any(map(compiles, case.variants)))
        if not (reaches and (bug.is_of_any_op or bug.op in ops)):
            continue
        missing = set(bug.traits) - input_traits(case) - {"mutation", "later call"}
        removable = [t for t in bug.traits if t in OF_INPUTS.keys() - _KEPT or t.startswith(CLASS_HAS)]
        if removable and not missing:
            changed = inputs_without(case, rng.choice(removable))
            case = next((other for other in changed if not any(f.raises for f in facts_of(other).values())), case)
    return case
