"""Finding the line at which a path and eager part, and whose fault that is."""

import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch._dynamo.exc import Unsupported, UserError

from shapefuzz.checks.model import sites
from shapefuzz.checks.model.blaming.divergence import first_divergence
from shapefuzz.checks.model.blaming.timeline import Fork, Timeline
from shapefuzz.checks.model.comparing import Difference
from shapefuzz.checks.model.guards import Guard
from shapefuzz.checks.model.kernels import KernelFault, kernel_faults
from shapefuzz.checks.model.paths.artefact import Artefact, refuses_input
from shapefuzz.checks.model.paths.base import Path
from shapefuzz.checks.model.paths.compiled import Compiled
from shapefuzz.checks.model.paths.exported import Exported
from shapefuzz.checks.model.paths.shipped import Shipped
from shapefuzz.checks.model.search.inputs import Trial
from shapefuzz.checks.model.sites import Site
from shapefuzz.checks.model.subject import Subject
from shapefuzz.checks.result import Fault


@dataclass
class Blame:
    fault: Fault
    why: str
    site: Site = Site()  # noqa: RUF009
    op: str = ""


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
    blame = Blame(
        Fault.TORCH, f"Dynamo's graph is right, and the {path.backend or 'given'} backend then gets it wrong."
    )
    if not path.backend:  # A backend or an option of the user's own may be at fault as well as torch.
        is_torchs = isinstance((path.options or {}).get("backend", ""), str) and "options" not in (path.options or {})
        return blame if is_torchs else replace(blame, fault=Fault.UNKNOWN)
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


def of_artefact(site: Site) -> Blame:
    return Blame(Fault.ARTEFACT, "The artefact does not compute what the model does.", site)


def of_guard(guard: Guard) -> Blame:
    if guard.site.in_torch:
        return Blame(Fault.TORCH, f"Inside a module of torch.nn, export assumes {guard.text}.", guard.site)
    return Blame(Fault.MODEL, f"Because of this line, export assumes {guard.text}.", guard.site)


def of_graph_break(error: Exception) -> Blame:
    why = "Dynamo cannot trace this line, and fullgraph=True allows no graph break."
    return Blame(Fault.MODEL, why, sites.in_text(str(error)))


def of_refusal(subject: Subject, error: Exception) -> Blame:
    """An export that raises. torch fails an assertion or a look-up where the fault is its own."""
    frames = traceback.extract_tb(error.__traceback__)
    is_in_model = frames and sites.is_model_code(frames[-1].filename)
    if isinstance(error, AssertionError | LookupError) and not is_in_model:
        return Blame(Fault.TORCH, "torch.export fails inside torch.", subject.sites.of_error(error))
    return Blame(Fault.MODEL, "torch.export cannot trace this line.", subject.sites.of_error(error))


def _of_fork(subject: Subject, fork: Fork, only_in_trace: Site | None) -> Blame:
    """Where the model has other code for a trace on purpose, the mistake is in that code."""
    at_example = (subject.inputs.example,)
    if fork.asks and only_in_trace and not Timeline(subject, at_example, None).has_op_at(only_in_trace):
        return Blame(Fault.MODEL, f"Only a trace runs this line, because of {fork.site}.", only_in_trace)
    return Blame(Fault.MODEL, fork.why, fork.site)


def _frozen_by_jit(subject: Subject) -> Blame | None:
    """`torch.jit.trace` warns of each line that makes a Python value of a tensor or a size."""
    args, _ = subject.inputs.build(subject.inputs.example)
    subject.state.restore()
    with warnings.catch_warnings(record=True, action="always") as caught, suppress(Exception):
        torch.jit.trace(subject.function, args, check_trace=False, strict=False)
    lines = [(w.filename, w.lineno) for w in caught if w.category is torch.jit.TracerWarning]
    site = Site.of([line for line in lines if not sites.is_installed(line[0])][:1])
    why = "torch.jit.trace keeps the Python value that this line has at the example."
    return Blame(Fault.MODEL, why, site) if site.lines else None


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
    if isinstance(path, Compiled) and isinstance(error, Unsupported | UserError):
        return of_graph_break(error)
    if isinstance(path, Compiled) and not error and (found := _of_backend(subject, path, trial, has_time)):
        return found
    timeline = Timeline(subject, trial, path.traced_arcs)
    divergence = first_divergence(subject, path, trial, timeline)
    site, fork = divergence.site, divergence.fork
    if error and not site.lines:
        site = subject.sites.of_error(error)
    if fork:
        return _of_fork(subject, fork, divergence.only_in_trace)
    if isinstance(path, Shipped):
        return (path.is_jit_trace and _frozen_by_jit(subject)) or of_artefact(site)
    if isinstance(path, Compiled):
        own = [fork for fork in timeline.forks if not sites.is_installed(fork.site.lines[-1][0])]
        if own and type(error).__name__ not in ("BackendCompilerFailed", "InductorError"):
            return _of_fork(subject, own[-1], divergence.only_in_trace)
        return Blame(Fault.TORCH, "torch.compile has to do what eager does, and here it does not.", site)
    if isinstance(path, Exported) and path.is_reloaded and _is_right_before_saving(subject, path, trial):
        return Blame(Fault.TORCH, "The exported program is right until it is saved and loaded.", site)
    if trial[-1].layout:
        return Blame(Fault.TORCH, "Export took the strides of the example for granted, and does not check them.", site)
    why = "Here the exported graph first strays from eager. It keeps whatever Python worked out at the example."
    return Blame(Fault.MODEL, why, site)
