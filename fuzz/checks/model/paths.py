"""What is held against eager: the compiled model, its export, or the artefact that the user ships."""

import inspect
import io
import os
import re
import zipfile
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr
from functools import cached_property
from typing import Any

import torch
from torch.fx._pytree import tree_flatten_spec

from shapefuzz.checks.model.guards import Guard, watching
from shapefuzz.checks.model.search.dims import Dim
from shapefuzz.checks.model.search.inputs import Call, Trial
from shapefuzz.checks.model.sites import Site
from shapefuzz.checks.model.state import Snapshot
from shapefuzz.checks.model.subject import Function, Outcome, Subject
from shapefuzz.checks.model.timeline import Arcs, Branches
from shapefuzz.oracles.execute.calling import reset
from shapefuzz.strategies.errors import UsageError

# Runs a graph on flat arguments, in the place of whatever would have run it.
GraphRunner = Callable[[torch.fx.GraphModule, Any], Any]
_INPUT_CHECK = re.compile(r"Guard failed|Expected input at|Runtime assertion failed|Invalid value range")
# More nodes than this in all, and a model gets no more than its guaranteed compiles.
_CHEAP_NODES, _MOST_CHEAP_COMPILES = 120, 8


def refuses_input(error: Exception | None) -> bool:
    return bool(_INPUT_CHECK.search(str(error)))


class Path:
    """`setup` is source that makes `function` from `model`. `traced_at` is the one call that it was traced with."""

    variant: str
    setup: str
    in_full = False
    traced_at: Call | None = None
    # Whether each trial can start from the first state.
    can_restart = True

    def __init__(self, subject: Subject, dims: list[Dim]) -> None:
        self.subject, self.dims = subject, dims
        self.guards: list[Guard] = []

    def run(self, trial: Trial) -> Outcome | str:
        """The outcome, or the reason for which there is no verdict."""
        raise NotImplementedError

    def with_graphs_run_by(self, runner: GraphRunner) -> Function | None:
        return None

    def broken_guard(self, trial: Trial) -> Guard | None:
        return None

    def _trace_again(self) -> object:
        return self.traced_at and self.subject.eager((self.traced_at,))

    @cached_property
    def traced_arcs(self) -> Arcs:
        """The branches that the trace took. Those of a shipped artefact are taken to be eager's at the example."""
        branches = Branches()
        branches.follow(self._trace_again)
        return branches.arcs

    def notes(self) -> list[str]:
        return []


class Compiled(Path):
    """Plain `torch.compile`: the first graph is static, and sizes become dynamic as they change."""

    in_full = True

    def __init__(self, subject: Subject, dims: list[Dim], backend: str, compiles: int, variant: str) -> None:
        super().__init__(subject, dims)
        self.backend, self.compiles_left, self.variant = backend, compiles, variant
        self.setup = f"function = torch.compile(model, backend={backend!r})"
        self.compiled_at: list[Call] = []
        self._nodes = self._graph_runs = 0
        self._runner: GraphRunner | None = None
        self._breaks: dict[str, None] = {}
        reset()
        self._function = torch.compile(subject.function, backend=self._backend)

    def _backend(self, graph: Any, inputs: Any) -> Function:
        self._nodes += len(graph.graph.nodes)
        compiled = torch._dynamo.lookup_backend(self.backend)(graph, inputs)

        def counted(*args: Any) -> Any:
            self._graph_runs += 1
            return self._runner(graph, args) if self._runner else compiled(*args)

        return counted

    def _settings(self) -> ExitStack:
        stack = ExitStack()
        # At its limit Dynamo would run eager, which agrees with itself.
        stack.enter_context(torch._dynamo.config.patch(recompile_limit=256, suppress_errors=False))
        # A cached graph knows nothing of a fake kernel that has changed since.
        stack.enter_context(torch._functorch.config.patch(enable_autograd_cache=False))
        if self.backend == "inductor":
            from torch._inductor import config

            stack.enter_context(config.patch(fx_graph_cache=False, fallback_random=True, compile_threads=1))
        is_cheap = self.backend != "inductor" and self._nodes < _CHEAP_NODES
        if self.compiles_left <= 0 and not (is_cheap and len(self.compiled_at) < _MOST_CHEAP_COMPILES):
            stack.enter_context(torch.compiler.set_stance("fail_on_recompile"))
        return stack

    def run(self, trial: Trial) -> Outcome | str:
        nodes, self._graph_runs = self._nodes, 0
        frames = torch._dynamo.utils.counters["frames"]["total"]
        with self._settings(), watching(self.subject, self.dims, trial[-1], self.guards):
            outcome = self.subject.run(self._function, trial, in_full=True)
        if "fail_on_recompile" in str(outcome.error):
            return "it needs one more compile than max_examples allows"
        if self._nodes > nodes or torch._dynamo.utils.counters["frames"]["total"] > frames:
            self.compiles_left -= 1
            self.compiled_at += [] if outcome.error else trial
        for reason in torch._dynamo.utils.graph_break_reasons:
            site = Site.of((frame.filename, frame.lineno) for frame in reason.user_stack)
            self._breaks[f"graph break at {site}: {reason.reason.strip().partition(chr(10))[0]}"] = None
        return outcome if outcome.error or self._graph_runs else "Dynamo compiled nothing, and ran it all in eager"

    def with_graphs_run_by(self, runner: GraphRunner) -> Function:
        def function(*args: Any, **kwargs: Any) -> Any:
            self._runner = runner
            try:
                with self._settings():
                    return self._function(*args, **kwargs)
            finally:
                self._runner = None

        return function

    def notes(self) -> list[str]:
        return list(self._breaks)[:3]


def as_module(function: Function) -> torch.nn.Module:
    if isinstance(function, torch.nn.Module):
        return function

    def passing_on(*args: Any) -> Any:
        return function(*args)

    class Wrapper(torch.nn.Module):
        forward = staticmethod(passing_on if inspect.isbuiltin(function) else function)

    return Wrapper()


_AS_MODULE = "model = type('Model', (torch.nn.Module,), {'forward': staticmethod(model)})()\n"


class Artefact(Path):
    """A callable that was traced once. It need not take what lies outside the dims that were promised."""

    def __init__(self, subject: Subject, dims: list[Dim]) -> None:
        super().__init__(subject, dims)
        self.traced_at = subject.inputs.example
        self.program: torch.export.ExportedProgram | None = None
        # Compiled code, such as AOTInductor's, is made for the strides of its example.
        self.takes_any_layout = True

    def use(self, artefact: Any) -> None:
        if isinstance(artefact, torch.export.ExportedProgram):
            self.program, artefact = artefact, artefact.module()
        self._function, self._state = artefact, Snapshot(artefact if isinstance(artefact, torch.nn.Module) else None)

    def restore(self) -> None:
        self._state.restore()

    def broken_guard(self, trial: Trial) -> Guard | None:
        return next((guard for guard in self.guards if not all(map(guard.holds_at, trial))), None)

    def _is_promised(self, guard: Guard) -> bool:
        return all(dim.promised for dim in self.dims if dim.axes.keys() & set(guard.axes.values()))

    def _has_to_take(self, trial: Trial) -> bool:
        """Whether some range was promised, and each dim without one is as it was in the trace."""
        assert self.traced_at
        unpromised = [dim for dim in self.dims if not dim.promised]
        as_traced = all(dim.size_in(call) == dim.size_in(self.traced_at) for dim in unpromised for call in trial)
        return len(unpromised) < len(self.dims) and as_traced

    def fitted(self, trial: Trial) -> Trial:
        """With each pinned dim at its one size, so that the other dims are still tried."""
        assert self.traced_at
        for dim in {guard.pins for guard in self.guards if guard.pins and not guard.pins.promised}:
            trial = tuple(dim.set_in(call, dim.size_in(self.traced_at)) for call in trial)
        return trial

    def run(self, trial: Trial) -> Outcome | str:
        if not self.takes_any_layout and any(call.layout for call in trial):
            return "a compiled artefact is made for the strides of its example"
        for guard in self.guards:
            if not self._is_promised(guard) and not all(map(guard.holds_at, trial)):
                return f"export assumes {guard.text}, from {guard.site}"
        self.restore()
        outcome = self.subject.run(self._function, trial)
        if refuses_input(outcome.error) and not self._has_to_take(trial):
            return f"the program refuses the input: {str(outcome.error).partition(',')[0][:120]}"
        return outcome

    def with_graphs_run_by(self, runner: GraphRunner) -> Function | None:
        if self.program is None:
            return None
        self.restore()
        module = self._function
        return lambda *args, **kwargs: runner(module, tree_flatten_spec((args, kwargs), module._in_spec))


class Exported(Artefact):
    """`torch.export`, with the user's `dynamic_shapes`, or else with `Dim.AUTO` for every dim that can vary."""

    variant = "export.nonstrict"

    def __init__(self, subject: Subject, dims: list[Dim], shapes: Any, at: Call | None, strict: bool = False) -> None:
        """`at` is the call to trace with `Dim.AUTO`, or None to go by `shapes`."""
        super().__init__(subject, dims)
        self.shapes, self.strict, self.is_declared = shapes, strict, at is None
        self.traced_at = at or subject.inputs.example
        self.variant = "export.strict" if strict else self.variant
        self.is_reloaded = False
        leaves = subject.inputs.leaves
        automatic: dict[str, list[int]] = {}
        for position, dim in sorted({axis for varied in dims for axis in varied.axes}):
            if not leaves[position].is_int:
                automatic.setdefault(leaves[position].address, []).append(dim)
        marks = [f"shapes[{at}] = dict.fromkeys({dims}, torch.export.Dim.AUTO)" for at, dims in automatic.items()]
        self._marking = "\n".join(["shapes = torch.export.ShapesCollection()", *marks])

    def _trace_again(self) -> object:
        return super()._trace_again() if self.strict else self.anew().prepare()

    def anew(self) -> "Exported":
        at = None if self.is_declared else self.traced_at
        return Exported(self.subject, self.dims, self.shapes, at, self.strict)

    def prepare(self) -> Exception | None:
        """Exports, and returns the error if that fails."""
        assert self.traced_at
        self.subject.state.restore()
        args, kwargs = self.subject.inputs.build(self.traced_at)
        scope = {"torch": torch, "args": args, "kwargs": kwargs, "shapes": self.shapes}
        exec("" if self.is_declared else self._marking, scope)
        module = as_module(self.subject.function)
        try:
            # torch prints the partial graph when it fails.
            with watching(self.subject, self.dims, self.traced_at, self.guards), redirect_stderr(io.StringIO()):
                program = torch.export.export(module, args, kwargs, dynamic_shapes=scope["shapes"], strict=self.strict)
            self.subject.state.restore()
            self.use(program)
        except Exception as error:
            return error
        return None

    def reload(self) -> Exception | None:
        """Goes on with the program as it is after saving and loading."""
        assert self.program
        self.is_reloaded, file = True, io.BytesIO()
        try:
            self.restore()
            torch.export.save(self.program, file)
            file.seek(0)
            self.use(torch.export.load(file))
        except Exception as error:
            return error
        return None

    @property
    def setup(self) -> str:  # type: ignore[override]
        assert self.traced_at
        shapes = "dynamic_shapes" if self.is_declared else "shapes"
        body = [
            "args, kwargs = example()",
            *([] if self.is_declared else self._marking.split("\n")),
            f"return torch.export.export(model, tuple(args), kwargs, dynamic_shapes={shapes}, strict={self.strict})",
        ]
        lines = [self.subject.inputs.source(self.traced_at, "example"), "\n    ".join(["def export(model):", *body])]
        wrapping = "" if isinstance(self.subject.function, torch.nn.Module) else _AS_MODULE
        saving = "torch.export.save(export(model), file := io.BytesIO())\nfunction = torch.export.load(file).module()"
        return "\n\n".join([*lines, wrapping + (saving if self.is_reloaded else "function = export(model).module()")])

    def run(self, trial: Trial) -> Outcome | str:
        assert self.traced_at
        pairs = zip(self.subject.inputs.leaves, self.traced_at.shapes, strict=True)
        ints = {position: shape for position, (leaf, shape) in enumerate(pairs) if leaf.is_int}
        if not self.is_declared and any(call.shapes[at] != shape for call in trial for at, shape in ints.items()):
            return "export takes an int for a constant unless it is declared dynamic"
        return super().run(trial)


def load_shipped(shipped: Any) -> tuple[Any, str]:
    """The artefact, and source that makes `function` from `shipped`."""
    if isinstance(shipped, torch.export.ExportedProgram):
        return shipped, "function = shipped.module()"
    if callable(shipped):
        return shipped, "function = shipped"
    if not isinstance(shipped, str | os.PathLike):
        raise UsageError(
            f"shipped must be an ExportedProgram, a .pt2 file or a callable, not a {type(shipped).__name__}"
        )
    path = os.path.expanduser(shipped)
    try:
        with zipfile.ZipFile(path) as archive:
            is_compiled = any("/aotinductor/" in name for name in archive.namelist())
        if is_compiled:
            from torch._inductor import aoti_load_package

            return aoti_load_package(path), f"function = torch._inductor.aoti_load_package({path!r})"
        return torch.export.load(path), f"function = torch.export.load({path!r}).module()"
    except Exception as error:
        raise UsageError(f"{path} cannot be loaded as a .pt2 file: {error}") from error


class Shipped(Artefact):
    variant = "export.shipped"

    def __init__(self, subject: Subject, dims: list[Dim], artefact: Any, setup: str) -> None:
        super().__init__(subject, dims)
        self.setup = setup
        self.use(artefact)
        self.takes_any_layout = isinstance(self._function, torch.nn.Module)
        self.can_restart = isinstance(self._function, torch.nn.Module) or not subject.state.ever_changed
