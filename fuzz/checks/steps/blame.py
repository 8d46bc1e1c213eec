"""The line at which a compiled loop and eager part."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from torch._dynamo.exc import FailOnRecompileLimitHit, Unsupported, UserError

from shapefuzz.checks.model import sites
from shapefuzz.checks.model.blaming import blame
from shapefuzz.checks.model.blaming.blame import Blame
from shapefuzz.checks.model.blaming.recompiles import LIMIT_REACHED, site_of_guard
from shapefuzz.checks.model.comparing import Difference
from shapefuzz.checks.model.paths.compiled import Compiled, last_failed_guard
from shapefuzz.checks.model.subject import Subject
from shapefuzz.checks.result import Fault
from shapefuzz.checks.steps.loop import Loop
from shapefuzz.strategies.errors import UsageError

_SAME_START = "Both loops started this step from the same tensors."


def of_error(error: Exception) -> Blame:
    if isinstance(error, FailOnRecompileLimitHit):
        guard = last_failed_guard()
        return Blame(Fault.MODEL, f"It needs one more compile, since {guard}. {LIMIT_REACHED}", site_of_guard(guard))
    if isinstance(error, Unsupported | UserError):
        return blame.of_graph_break(error)
    return Blame(Fault.UNKNOWN, _SAME_START, sites.Sites(()).of_error(error))


def of_difference(fresh: Loop, steps: int, difference: Difference, has_time: Callable[[], bool]) -> Blame:
    """The first `steps` steps are one trial of the step function, which is then blamed as a model is."""
    first, *later = map(tuple, fresh.calls[:steps])
    with suppress(UsageError):  # A trial takes only calls with the same tensors and ranks.
        subject = Subject(fresh.step, first, None, later)
        subject.has_backward, trial = False, (subject.inputs.example, *subject.inputs.further)
        path = Compiled(subject, [], "eager", steps, "compile.automatic")
        # Each call of a trial has its own arguments, where the steps may pass one object on.
        if has_time() and not subject.changes_its_arguments() and not isinstance(got := path.run(trial), str):
            if not isinstance(subject.compare(trial, True, subject.eager(trial, True), got), Difference):
                return Blame(Fault.UNKNOWN, f"Dynamo's graphs are right, so the backend is not. {_SAME_START}")
            found = blame.blame(subject, path, trial, difference, has_time)
            return replace(found, why=f"{found.why} {_SAME_START}")
    return Blame(Fault.UNKNOWN, _SAME_START)
