"""Making a case smaller while a predicate holds. It knows nothing of bugs."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from shapefuzz.strategies.model import Case
from shapefuzz.triage.edits import blocks, expressions, inputs, programs

Edit = Callable[[Case], Iterator[Case]]

# Those that save the most work come first.
EDITS: tuple[Edit, ...] = (
    programs.drop_history,
    programs.drop_steps,
    inputs.drop_calls,
    inputs.unwrap,
    inputs.drop_gradients,
    programs.cut_steps,
    programs.drop_outputs,
    programs.use_plainest_op,
    programs.drop_settings,
    programs.use_plainest_holder,
    blocks.simplify_blocks,
    inputs.simplify_inputs,
    inputs.use_float32,
    expressions.simplify_expressions,
    expressions.abstract_arithmetic,
    inputs.drop_dims,
    inputs.shrink_sizes,
    inputs.make_static,
    inputs.use_plain_data,
)
# These run eager in this process, on the inputs alone if need be.
EVALUATING_EDITS = (
    programs.use_plainest_op,
    blocks.simplify_blocks,
    expressions.simplify_expressions,
    expressions.abstract_arithmetic,
)


def minimise(
    case: Case,
    holds: Callable[[Case], bool],
    budget: int = 300,
    edits: Sequence[Edit] = EDITS,
    enough: Callable[[], bool] = lambda: False,
    is_thorough: bool = True,
) -> Case:
    """Apply edits to a fixpoint, or until `holds` has been asked `budget` times, or until that is `enough`.

    Unless it `is_thorough`, it goes over the edits again only after a step has gone.
    """
    tried = {case}

    while True:
        before = case
        for edit in edits:
            # After a success the edit goes on from there: what it tried before that waits for the next pass.
            position, candidates = 0, edit(case)
            while len(tried) <= budget and (candidate := next(candidates, None)):
                fresh = bool(candidate.steps) and candidate not in tried
                if fresh:
                    tried.add(candidate)
                if fresh and holds(candidate):
                    case, candidates = candidate, islice(edit(candidate), position, None)
                else:
                    position += 1
            if enough():
                return case
        if case is before or not (is_thorough or len(case.steps) < len(before.steps)):
            return case
