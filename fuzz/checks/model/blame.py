"""Finding the line at which a path and eager part, and whose fault that is."""

import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch

from shapefuzz.checks.model import sites
from shapefuzz.checks.model.guards import Guard
from shapefuzz.checks.model.kernels import KernelFault, kernel_faults
from shapefuzz.checks.model.paths import Artefact, Compiled, Exported, Path, Shipped, refuses_input
from shapefuzz.checks.model.search.inputs import Trial
from shapefuzz.checks.model.sites import Site
from shapefuzz.checks.model.subject import Difference, Subject
from shapefuzz.checks.model.timeline import Fork, Timeline
from shapefuzz.checks.result import Fault
from shapefuzz.oracles.tolerance.dispatch import plain_tensors


@dataclass
class Blame:
    fault: Fault
    why: str
    site: Site = Site()  # noqa: RUF009
    op: str = ""


@dataclass
class _Origin:
    """A node that gives what eager never had, from operands that eager had by `time`. None is the graph's end."""

    time: int
    node: Any


def _op_name(node: Any) -> str:
    return str(getattr(node.target, "__name__", node.target)).partition(".")[0].removesuffix("_")


class _Follower(torch.fx.Interpreter):
    """Runs a graph with eager's kernels, and looks each result up in eager's timeline."""

    def __init__(self, graph: torch.fx.GraphModule, timeline: Timeline) -> None:
        super().__init__(graph)
        self.timeline, self.extra_traceback = timeline, False
        self.times: dict[Any, int] = {}
        self.origins: dict[Any, _Origin] = {}
        self._floating: set[Any] = set()
        self.verdict: _Origin | None = None

    def _inherited(self, node: Any) -> _Origin | None:
        # Masks and indices are often built another way under a trace, to the same effect.
        strange = [operand for operand in node.all_input_nodes if operand in self.origins]
        strange = [operand for operand in strange if operand in self._floating] or strange
        return max((self.origins[operand] for operand in strange), key=lambda origin: origin.time, default=None)

    def _sound_operands(self, node: Any) -> list[Any]:
        return [operand for operand in node.all_input_nodes if operand not in self.origins]

    def run_node(self, node: Any) -> Any:
        if node.op == "call_module" and node.target == "_guards_fn":
            return None
        after = max((self.times[operand] for operand in node.all_input_nodes), default=0)
        origin = self._inherited(node) or _Origin(after, None if node.op == "output" else node)
        self.verdict, self.times[node] = origin, after
        result = super().run_node(node)
        if node.op.startswith("call") and (tensors := plain_tensors(result)):
            times = [self.timeline.time_of(tensor, after) for tensor in tensors]
            # An op may change nothing in the graph, as `+ 0` does, where eager's next op of that name does.
            is_missed = times == [after] and self.timeline.changes_value(_op_name(node), after + 1, tensors[0])
            latest = max(time or 0 for time in times)
            # Only a value that eager has later shows that the graph is back on track.
            is_stale = origin.node is not node and latest <= origin.time
            if None not in times and not (is_missed or is_stale):
                self.times[node] = latest
            elif is_missed or not any(result is self.env[operand] for operand in self._sound_operands(node)):
                self.origins[node] = origin
                self._floating |= {node} if tensors[0].is_floating_point() else set()
        return result


def _follow(subject: Subject, path: Path, trial: Trial, timeline: Timeline) -> _Origin | None:
    """Of the last call's graphs, where the first one that strays does so, or else where the last one ends."""
    followers: list[_Follower] = []

    def runner(graph: torch.fx.GraphModule, args: Any) -> Any:
        followers.append(_Follower(graph, timeline))
        return followers[-1].run(*args, enable_io_processing=False)

    function = path.with_graphs_run_by(runner)
    if function is None:
        return None

    def last_call_only(*args: Any, **kwargs: Any) -> Any:
        followers.clear()
        return function(*args, **kwargs)

    subject.run(last_call_only, trial)
    origins = [follower.verdict for follower in followers if follower.verdict]
    return next((origin for origin in origins if origin.node), origins[-1] if origins else None)


def _located(timeline: Timeline, origin: _Origin | None) -> tuple[Site, Fork | None]:
    """The line that strays, and any fork between it and the last value that both sides have."""
    start, end, site = origin.time if origin else 0, len(timeline.ops), Site()
    if origin and origin.node:
        site = sites.of_node(origin.node)
        if (time := timeline.counterpart(_op_name(origin.node), site, start)) is not None:
            end, site = time, timeline.ops[time][1]
    forks = [fork for fork in timeline.forks if start <= fork.time <= end]
    own = [fork for fork in forks if not sites.is_installed(fork.site.lines[-1][0])]
    # Libraries ask about tracing all the time, so their forks count only right before a node that strays.
    return site, next(iter(own or (forks if end < len(timeline.ops) else [])), None)


def _first_miscompiled(graph: torch.fx.GraphModule, args: Any, backend: str, has_time: Callable[[], bool]) -> Any:
    """Bisects for the first node whose value the backend gets wrong."""
    nodes = [n for n in graph.graph.nodes if n.op.startswith("call") and torch.is_tensor(n.meta.get("example_value"))]

    def is_wrong(count: int) -> bool:
        cut, copies = torch.fx.Graph(), dict[Any, Any]()
        for node in graph.graph.nodes:
            if node.op == "placeholder" or node <= nodes[count - 1]:
                copies[node] = cut.node_copy(node, copies.__getitem__)
        cut.output([copies[node] for node in nodes[:count] if any(user not in copies for user in node.users)])
        module = torch.fx.GraphModule(graph, cut)
        expected, actual = (
            function(*(arg.detach().clone() if torch.is_tensor(arg) else arg for arg in args))
            for function in (module, torch.compile(module, backend=backend, dynamic=True))
        )
        return not all(torch.allclose(a, b, 1e-3, 1e-4, equal_nan=True) for a, b in zip(expected, actual, strict=True))

    right, wrong = 0, len(nodes)
    if not (nodes and has_time() and is_wrong(wrong)):
        return None
    while wrong - right > 1 and has_time():
        middle = (right + wrong) // 2
        right, wrong = (right, middle) if is_wrong(middle) else (middle, wrong)
    return nodes[wrong - 1] if wrong - right == 1 else None


def _of_backend(subject: Subject, path: Compiled, trial: Trial, has_time: Callable[[], bool]) -> Blame | None:
    """The backend is at fault if Dynamo's graphs, run with eager's kernels, agree with eager."""
    graphs: list[tuple[Any, Any]] = []

    def runner(graph: torch.fx.GraphModule, args: Any) -> Any:
        graphs.append((graph, [arg.detach().clone() if torch.is_tensor(arg) else arg for arg in args]))
        return graph(*args)

    real, got = subject.eager(trial, True), subject.run(path.with_graphs_run_by(runner), trial, True)
    if isinstance(subject.compare(trial, True, real, got), Difference):
        return None
    blame = Blame(Fault.TORCH, f"Dynamo's graph is right, and the {path.backend} backend then gets it wrong.")
    with suppress(Exception):  # A part of a graph need not compile.
        nodes = (_first_miscompiled(graph, args, path.backend, has_time) for graph, args in graphs)
        if node := next(filter(None, nodes), None):
            blame.site = sites.of_node(node)
    return blame


def of_kernel(fault: KernelFault) -> Blame:
    difference = fault.difference
    why = f"{fault.op}: {difference.address} has {difference.aspect} {difference.actual}, not {difference.expected}."
    if difference.aspect == "raises":
        why = f"{fault.op}: its fake kernel raises {difference.actual}"
    elif difference.aspect == "undeclared mutation":
        why = f"{fault.op} writes to an argument that its schema does not declare as mutated."
    return Blame(Fault.MODEL if fault.is_custom else Fault.TORCH, why, fault.site, str(fault.op))


def of_guard(guard: Guard) -> Blame:
    if guard.site.in_torch:
        return Blame(Fault.TORCH, f"Inside a module of torch.nn, export assumes {guard.text}.", guard.site)
    return Blame(Fault.MODEL, f"Because of this line, export assumes {guard.text}.", guard.site)


def of_refusal(subject: Subject, error: Exception) -> Blame:
    """An export that raises. torch fails an assertion or a look-up where the fault is its own."""
    frames = traceback.extract_tb(error.__traceback__)
    is_internal = isinstance(error, AssertionError | LookupError) and not sites.is_model_code(frames[-1].filename)
    if is_internal:
        return Blame(Fault.TORCH, "torch.export fails inside torch.", subject.sites.of_error(error))
    return Blame(Fault.MODEL, "torch.export cannot trace this line.", subject.sites.of_error(error))


def _is_right_before_saving(subject: Subject, path: Exported, trial: Trial) -> bool:
    unsaved = path.anew()
    got = "no export" if unsaved.prepare() else unsaved.run(trial)
    return not isinstance(got, str) and not isinstance(
        subject.compare(trial, False, subject.eager(trial), got), Difference
    )


def blame(subject: Subject, path: Path, trial: Trial, difference: Difference, has_time: Callable[[], bool]) -> Blame:
    if faults := kernel_faults(subject, trial, custom_only=True)[0]:
        return of_kernel(faults[0])
    if guard := path.broken_guard(trial):
        return of_guard(guard)
    error = difference.error
    if isinstance(path, Artefact) and refuses_input(error) and "Runtime assertion" not in str(error):
        fault = Fault.ARTEFACT if isinstance(path, Shipped) else Fault.TORCH
        return Blame(fault, "The program checks its inputs against a narrower range than was declared.")
    if isinstance(path, Compiled) and not error and (found := _of_backend(subject, path, trial, has_time)):
        return found
    timeline = Timeline(subject, trial, path.traced_arcs)
    site, fork = _located(timeline, _follow(subject, path, trial, timeline))
    if error and not site.lines:
        site = subject.sites.of_error(error)
    if fork:
        return Blame(Fault.MODEL, fork.why, fork.site)
    if isinstance(path, Shipped):
        return Blame(Fault.ARTEFACT, "The artefact does not compute what the model does.", site)
    if isinstance(path, Compiled):
        own = [fork for fork in timeline.forks if not sites.is_installed(fork.site.lines[-1][0])]
        if own and type(error).__name__ not in ("BackendCompilerFailed", "InductorError"):
            return Blame(Fault.MODEL, own[-1].why, own[-1].site)
        return Blame(Fault.TORCH, "torch.compile has to do what eager does, and here it does not.", site)
    if isinstance(path, Exported) and path.is_reloaded and _is_right_before_saving(subject, path, trial):
        return Blame(Fault.TORCH, "The exported program is right until it is saved and loaded.", site)
    if trial[-1].layout:
        return Blame(Fault.TORCH, "Export took the strides of the example for granted, and does not check them.", site)
    why = "Here the exported graph first strays from eager. It keeps whatever Python worked out at the example."
    return Blame(Fault.MODEL, why, site)
