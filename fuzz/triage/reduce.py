"""Making a case smaller while a predicate holds. It knows nothing of bugs."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from shapefuzz.strategies.model import Case
from shapefuzz.triage import expression_edits, input_edits, program_edits

Edit = Callable[[Case], Iterator[Case]]

# Those that save the most work come first.
EDITS: tuple[Edit, ...] = (
    program_edits.drop_history,
    program_edits.drop_steps,
    input_edits.drop_calls,
    input_edits.unwrap,
    input_edits.drop_gradients,
    program_edits.cut_steps,
    program_edits.drop_outputs,
    program_edits.use_plainest_op,
    program_edits.drop_settings,
    input_edits.simplify_inputs,
    expression_edits.simplify_expressions,
    expression_edits.abstract_arithmetic,
    input_edits.drop_dims,
    input_edits.shrink_sizes,
    input_edits.make_static,
    input_edits.use_plain_data,
)


def minimise(
    case: Case,
    holds: Callable[[Case], bool],
    budget: int = 300,
    edits: Sequence[Edit] = EDITS,
    enough: Callable[[], bool] = lambda: False,
) -> Case:
    """Apply edits to a fixpoint, or until `holds` has been asked `budget` times, or until that is `enough`."""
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
        if case is before:
            return case
