"""`check_steps`: a training or decoding loop, compiled, against the same loop in eager."""

import time as clock
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from shapefuzz.checks.model.blaming.blame import Blame
from shapefuzz.checks.model.comparing import Difference, summary
from shapefuzz.checks.model.report import report_of
from shapefuzz.checks.model.search.plan import OUT_OF_TIME
from shapefuzz.checks.model.state import Snapshot
from shapefuzz.checks.model.subject import SHARED_GENERATORS, Function
from shapefuzz.checks.model.trees import same_bits, tensors
from shapefuzz.checks.result import CheckReport, Compared, NoVerdict, Result
from shapefuzz.checks.run import CheckRun, require_compiling
from shapefuzz.checks.steps.blame import of_difference, of_error
from shapefuzz.checks.steps.loop import Loop, Reference, adopt_state
from shapefuzz.checks.usage import require_call, require_callable, require_compile_options, require_time, tolerances_of
from shapefuzz.oracles.execute.calling import reset
from shapefuzz.oracles.judge import quietly
from shapefuzz.oracles.paths.compile import own_disk_cache
from shapefuzz.oracles.readers.runs import compilations
from shapefuzz.oracles.skips import Exempt
from shapefuzz.process.folders import own_compiler_cache
from shapefuzz.strategies.errors import UsageError

VARIANT = "compile.steps"
_SNIPPET = """\
# `make`, `calls` and any `compile` are what you passed.
import copy, torch
from torch._inductor import config

config.fallback_random = torch._dynamo.config.fail_on_recompile_limit_hit = True

def result(prepared):
    torch.manual_seed(0)
    step = make()
    function = prepared(step)
    for number, args in enumerate(copy.deepcopy(list(calls[:{count}]))):
        torch.manual_seed(number)
        out = function(*args)
    return {address}

with torch.compiler.set_stance("force_eager"):
    expected = result(lambda step: step)
actual = result(lambda step: {compiled})
torch.testing.assert_close(actual, expected{tolerances}, equal_nan=True)"""


@contextmanager
def _settings(make: Callable[[], Function]) -> Iterator[None]:
    from torch._inductor import config

    given = Snapshot({"make": make, **SHARED_GENERATORS})
    with (
        quietly(),
        own_compiler_cache(),
        own_disk_cache(),
        config.patch(fallback_random=True),
        # At its limit Dynamo would run eager, which agrees with itself.
        torch._dynamo.config.patch(fail_on_recompile_limit_hit=True),
    ):
        reset()
        try:
            yield
        finally:
            given.restore(thoroughly=True)
            reset()


def _require_alike(eager: Loop, other: Loop) -> Snapshot:
    """Returns a snapshot of the tensors that the two share."""
    ours, theirs = eager.state(), other.state()
    for at, tensor in ours.items():
        if at not in theirs or tensor.shape != theirs[at].shape or not same_bits(tensor, theirs[at]):
            raise UsageError(f"two calls of make() give another {eager.name_of(at)}; start each from one state")
    return Snapshot({at: tensor for at, tensor in ours.items() if tensor is theirs[at]})


def _report(loop: Loop, difference: Difference, compiled: str, blame: Blame) -> CheckReport:
    tolerances = ", rtol={:.3g}, atol={:.3g}".format(*difference.tolerances) if difference.tolerances else ""
    script = _SNIPPET.format(count=loop.done, address=difference.address, compiled=compiled, tolerances=tolerances)
    address = loop.name_of(difference.address)
    name = getattr(loop.step, "__name__", type(loop.step).__name__)
    where = f"step {loop.done} of {len(loop.calls)}, which is calls[{loop.done - 1}]"
    return report_of(name, VARIANT, where, replace(difference, address=address, extent=address), blame, script)


def _run_loops(
    run: CheckRun,
    new_loop: Callable[[], Loop],
    options: Mapping[str, Any] | None,
    reference: Reference,
    deadline: float,
) -> None:
    eager, loop, exempt = new_loop(), new_loop(), Counter[str]()
    shared = _require_alike(eager, loop)
    is_compiled = isinstance(loop.step, torch._dynamo.OptimizedModule) or hasattr(loop.step, "get_compiler_config")
    if options is not None or not is_compiled:
        loop.function = torch.compile(loop.step, **options or {})
    source = "step" if loop.function is loop.step else f"torch.compile(step{', **compile' * (options is not None)})"
    for number in range(len(eager.calls)):
        if clock.monotonic() > deadline:
            run.undone.append(f"{OUT_OF_TIME} after {number} of {len(eager.calls)} steps; give it more time")
            break
        try:
            real = eager.advance(in_eager=True)
        except UsageError:
            raise
        except Exception as error:
            raise NoVerdict(f"eager gives no result for calls[{number}]: {summary(error)}") from error
        for at in shared.written_in_place(thoroughly=number in (0, len(eager.calls) - 1)):
            raise UsageError(f"a step writes to {eager.name_of(at)}, which make() does not make afresh")
        try:
            got = loop.advance(in_eager=False)
        except Exception as error:
            raised = Difference("raises", "out", "a result", summary(error), error=error)
            run.result.findings.append(_report(loop, raised, source, of_error(error)))
            break
        verdict = reference.compare(number, real, got)
        run.result.cases += 1
        if isinstance(verdict, Difference):
            cause = of_difference(new_loop(), number + 1, verdict, lambda: clock.monotonic() < deadline)
            run.result.findings.append(_report(loop, verdict, source, cause))
            break
        exempt.update([verdict.exempt] if verdict.exempt else [])
        # Rounding alone decides a gradient that cancels to zero, and with it that parameter's moments.
        unjudged = {at: why for at, why in verdict.unjudged.items() if why != Exempt.UNSTABLE or at.startswith("out")}
        for at, why in list(unjudged.items())[: not run.undone]:
            run.undone.append(f"step {loop.done} differs in {loop.name_of(at)}, and no element can be judged: {why}")
        adopt_state(tensors(loop.calls[number], "args") | loop.state(), real)
    if compilations() and run.result.cases:
        run.reached.add(VARIANT)
        run.result.compared[VARIANT] = Compared(run.result.cases, {"step": (1, run.result.cases)}, {}, dict(exempt))
        run.result.notes.append(f"{VARIANT}: {compilations()} graphs; {len(loop.state())} tensors of state compared")
    run.reasons[VARIANT] = "Dynamo compiled nothing, and ran it all in eager" if run.result.cases else OUT_OF_TIME


def check_steps(
    make: Callable[[], Function],
    calls: Sequence[Sequence[Any]],
    *,
    compile: Mapping[str, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    raise_exception: bool = True,
    seed: int | None = None,
    time: float | None = None,
) -> Result:
    """Run a loop in eager and compiled, and compare the results and all state after every step.

    `make()` returns a fresh step function with its own model, optimizer or cache. Each of `calls` is a tuple of its
    arguments. The other arguments are those of `check`.
    """
    __tracebackhide__ = True
    require_callable("make", make)
    require_time(time)
    if not (isinstance(calls, tuple | list) and calls):
        raise UsageError("calls must be a list with a tuple of arguments for each step, as in [(x, y), (x, y)]")
    for args in calls:
        require_call(args, None)
    require_compile_options({} if compile is None else compile)
    run = CheckRun(f"check_steps {getattr(make, '__module__', '')}.{getattr(make, '__qualname__', '')}", seed)
    new_loop, deadline = partial(Loop, make, calls), clock.monotonic() + (time or float("inf"))
    reference = Reference(new_loop, tolerances_of(rtol, atol))
    with _settings(make):
        require_compiling("inductor" if (compile or {}).get("backend", "inductor") == "inductor" else None)
        _run_loops(run, new_loop, compile, reference, deadline)
    return run.conclude(raise_exception)
