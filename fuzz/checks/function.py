"""`check` and `check_export`: a function or an nn.Module against eager, at every size that it may be called with."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from os import PathLike
from typing import Any, NamedTuple

import torch

from shapefuzz.checks.model.comparing import Tolerances
from shapefuzz.checks.model.paths.compiled import OWN_RANDOM, Compiled
from shapefuzz.checks.model.paths.exported import Exported, as_module
from shapefuzz.checks.model.paths.shipped import Shipped, load_shipped
from shapefuzz.checks.model.runner import Progress, Runner
from shapefuzz.checks.model.search import declared
from shapefuzz.checks.model.search.dims import Dim
from shapefuzz.checks.model.search.learning import learnt_dims
from shapefuzz.checks.model.subject import Subject
from shapefuzz.checks.result import Result
from shapefuzz.checks.run import CheckRun, example_count, require_compiling
from shapefuzz.checks.usage import require_call, require_callable, require_compile_options, require_time, tolerances_of
from shapefuzz.oracles.execute.calling import reset
from shapefuzz.oracles.judge import quietly
from shapefuzz.oracles.paths.compile import own_disk_cache
from shapefuzz.process.folders import own_compiler_cache
from shapefuzz.strategies.availability import missing_for, require_backend
from shapefuzz.strategies.errors import UsageError, require_known

_INDUCTOR_COMPILES = 3
_PATHS = ("compile", "export")


def show_progress(progress: Progress | None) -> None:
    """One line that a terminal overwrites. None clears it."""
    if sys.stderr.isatty():
        line = f"{progress.name}: {progress.variant}, {progress.inputs}"[:79] if progress else ""
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


ON_PROGRESS: ContextVar[Callable[[Progress | None], None]] = ContextVar("on_progress", default=show_progress)


class _Given(NamedTuple):
    """The arguments of a Subject."""

    fn: Any
    args: Any
    kwargs: Any
    examples: Any
    tolerances: Tolerances | None


@contextmanager
def _running(
    check_name: str, call: _Given, seed: int | None, time: float | None, accept: Iterable[str] | str
) -> Iterator[Runner]:
    fn = call.fn
    require_callable("the model", fn)
    require_call(call.args, call.kwargs)
    require_time(time)
    if not isinstance(call.examples, tuple | list):
        raise UsageError("examples must be a list of calls, as in examples=[(x, mask)]")
    ids = [accept] if isinstance(accept, str) or not isinstance(accept, Iterable) else list(accept)
    if not all(isinstance(identifier, str) for identifier in ids):
        raise UsageError(f"accept must list the ids of findings, as in accept=['Net-1a2b3c4d'], not {accept!r}")
    run = CheckRun(
        f"{check_name} {getattr(fn, '__module__', '')}.{getattr(fn, '__qualname__', type(fn).__name__)}", seed
    )
    with quietly(), own_compiler_cache(), own_disk_cache():
        subject = Subject(*call)
        try:
            yield Runner(run, subject, time, frozenset(ids), ON_PROGRESS.get())
        finally:
            subject.state.restore(thoroughly=True)
            reset()
            ON_PROGRESS.get()(None)


def _concluded(runner: Runner, raise_exception: bool, required: Sequence[str] = ()) -> Result:
    __tracebackhide__ = True
    unused = runner.accept - {report.id for report in runner.result.accepted}
    runner.result.notes += [f"accepted, but not found: {identifier}" for identifier in sorted(unused)]
    return runner.run.conclude(raise_exception, required)


def _declared_dims(runner: Runner, dynamic_shapes: Any) -> tuple[list[Dim], Any]:
    module = as_module(runner.subject.function)
    shapes = declared.resolved(module, runner.inputs, dynamic_shapes)
    declarations = declared.declarations(module, runner.inputs, shapes)
    return declared.declared_dims(runner.inputs, declarations, runner.eager.accepts), shapes


def _why_no_inductor(runner: Runner) -> str | None:
    if runner.result.failures:
        return "it is left until the findings above are fixed or accepted"
    return "there is no C++ compiler" if missing_for("inductor.static") else None


def _chosen_paths(paths: Any, backend: str | None, options: Mapping[str, Any] | None) -> Sequence[str]:
    if paths is not None and not (isinstance(paths, tuple | list) and paths):
        raise UsageError(f"paths must list one or both of {_PATHS}, as in paths=['compile'], not {paths!r}")
    for path in paths or ():
        require_known("path", path, _PATHS)
    if options is not None:
        require_compile_options(options)
    if options is not None and backend:
        raise UsageError(f"give the backend in one place, as in compile={{'backend': {backend!r}}}")
    if (options is not None or backend) and "compile" not in (paths or _PATHS):
        raise UsageError("compile and backend are for the path 'compile'; add that to paths, or leave them out")
    return paths or _PATHS


def _check_export_too(runner: Runner, shapes: Any) -> None:
    subject, dims = runner.subject, runner.dims
    # Only `check_export` says that the example is the one to export with, so here its repeats are no mistake.
    runner.trials = [trial for trial in runner.trials if not trial[0].apart]
    if shapes is not None:
        runner.check_export(Exported(subject, dims, shapes, None))
    elif subject.is_training_step():
        runner.run.reasons[Exported.variant] = "it trains its parameters, which an exported program does not do"
    else:
        runner.check_export(Exported(subject, dims, None, runner.plan.traceable()))


def _check_own_random(runner: Runner, backend: str | None, options: Mapping[str, Any] | None) -> None:
    """Only where inductor has been compared, and has passed."""
    if options is not None:
        variant, chosen = "compile.given", options.get("backend", "inductor")
    else:
        variant, chosen = ("compile.automatic", backend) if backend else ("inductor.automatic", "inductor")
    has_inductor = chosen == "inductor" and variant in runner.result.compared
    if has_inductor and not runner.result.failures and runner.subject.draws_random_numbers():
        own_backend = "inductor" if options is None else None
        runner.check_own_random(Compiled(runner.subject, runner.dims, own_backend, 1, OWN_RANDOM, options))


def check(
    fn: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    raise_exception: bool = True,
    seed: int | None = None,
    max_examples: int | None = None,
    backend: str | None = None,
    time: float | None = None,
    accept: Iterable[str] | str = (),
    compile: Mapping[str, Any] | None = None,
    paths: Sequence[str] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    examples: Sequence[Any] = (),
) -> Result:
    """Compile and export a function or an nn.Module, and hold both against eager at many sizes.

    `dynamic_shapes`, in `torch.export`'s form, says which dims vary; without it they are learnt from eager. The bounds
    of each dim are tried, and `max_examples` further calls. With no `backend`, aot_eager goes first and inductor last.
    `time` is in seconds, and `accept` lists the ids of findings that should not fail the check.

    `compile` has your own arguments for `torch.compile`. `paths` chooses among "compile" and "export". `rtol` and
    `atol` allow for what is meant to be lossy. Each of `examples` is a further call: a tuple of arguments, which gets
    `kwargs` too, or `{"args": ..., "kwargs": ...}`.

    With `raise_exception`, a finding raises an AssertionError, and a pass prints what it compared. Raises NoVerdict if
    nothing is found and something was not done: see docs/checking.md.
    """
    __tracebackhide__ = True
    require_backend(backend or "aot_eager")
    chosen = _chosen_paths(paths, backend, compile)
    count = example_count(max_examples, share=0.6)
    with _running("check", _Given(fn, args, kwargs, examples, tolerances_of(rtol, atol)), seed, time, accept) as runner:
        require_compiling(backend)
        subject, shapes = runner.subject, None
        if dynamic_shapes is None:
            axes = [(at, dim) for at, shape in enumerate(runner.inputs.example.shapes) for dim in range(len(shape))]
            dims = learnt_dims(runner.inputs, axes, runner.eager.accepts)
        else:
            dims, shapes = _declared_dims(runner, dynamic_shapes)
        runner.make_plan(dims, count)
        runner.check_kernels()
        compiles = max(3, count // 12)
        if "compile" in chosen and compile is None:
            runner.hold_against_eager(Compiled(subject, dims, backend or "aot_eager", compiles, "compile.automatic"))
        if "export" in chosen:
            _check_export_too(runner, shapes)
        if "compile" in chosen and (compile is not None or (subject.is_compiled and not runner.result.failures)):
            runner.hold_against_eager(given := Compiled(subject, dims, None, compiles, "compile.given", compile))
            if dynamic_shapes is not None:
                runner.check_recompiles(given)
        if "compile" in chosen and backend is None and compile is None:
            if reason := _why_no_inductor(runner):
                runner.run.reasons["inductor.automatic"] = reason
            else:
                runner.hold_against_eager(Compiled(subject, dims, "inductor", _INDUCTOR_COMPILES, "inductor.automatic"))
        _check_own_random(runner, backend, compile)
    required = ["compile.given"] if compile is not None else []
    required += ["compile.automatic"] if backend or (paths and "compile" in chosen and compile is None) else []
    return _concluded(runner, raise_exception, required + [Exported.variant] * bool(paths and "export" in chosen))


def check_export(
    module: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    shipped: torch.export.ExportedProgram | str | PathLike[str] | Callable[..., Any] | None = None,
    raise_exception: bool = True,
    seed: int | None = None,
    max_examples: int | None = None,
    time: float | None = None,
    accept: Iterable[str] | str = (),
    strict: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    examples: Sequence[Any] = (),
) -> Result:
    """Export a module, save and load it, and hold it against eager over the whole range of `dynamic_shapes`.

    `shipped` is checked in place of a fresh export: an ExportedProgram, the path of a `.pt2` file, or any callable.
    `strict` goes to `torch.export.export`. The other arguments are those of `check`.
    """
    __tracebackhide__ = True
    count = example_count(max_examples, share=1.5)
    given = _Given(module, args, kwargs, examples, tolerances_of(rtol, atol))
    with _running("check_export", given, seed, time, accept) as runner:
        if strict or callable(shipped):
            require_compiling()
        artefact, setup = (None, "") if shipped is None else load_shipped(shipped)
        if dynamic_shapes is None and isinstance(artefact, torch.export.ExportedProgram):
            declarations, shapes = declared.declarations_of(artefact, runner.inputs), None
            dims = declared.declared_dims(runner.inputs, declarations, runner.eager.accepts)
        else:
            dims, shapes = _declared_dims(runner, dynamic_shapes)
        runner.make_plan(dims, count)
        if shipped is None:
            runner.check_export(Exported(runner.subject, dims, shapes, None, strict))
        else:
            runner.hold_against_eager(Shipped(runner.subject, dims, artefact, setup))
    return _concluded(runner, raise_exception)
