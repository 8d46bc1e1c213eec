"""Watching a program while it runs or is compiled."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import torch
from torch._guards import detect_fake_mode
from torch.fx.experimental.proxy_tensor import get_proxy_mode

Program = Callable[..., dict[str, Any]]
Dims = list[list[str]]


def attempt(run: Callable[[], object]) -> str:
    try:
        run()
    except Exception as error:
        error.__suppress_context__ = False  # Dynamo hides what it has wrapped.
        traceback.print_exc()
        return f"raises {type(error).__name__}"
    return "returns"


def watch_pauses(program: Program) -> list[str]:
    """A list that collects the graph nodes made while the program has tracing paused."""
    pause = program.__globals__["disable_proxy_modes_tracing"]
    leaked: list[str] = []

    @contextmanager
    def watched() -> Iterator[None]:
        mode = get_proxy_mode()
        before = len(mode.tracer.graph.nodes) if mode else 0
        with pause():
            yield
        leaked.extend(str(node) for node in (list(mode.tracer.graph.nodes)[before:] if mode else []))

    program.__globals__["disable_proxy_modes_tracing"] = watched
    return leaked


def watch_mutation(program: Program, mutated: list[bool]) -> Program:
    """The program, noting in `mutated` which arguments its last run wrote to."""

    def watched(*args: Any) -> dict[str, Any]:
        before = [getattr(arg, "_version", 0) for arg in args]
        out = program(*args)
        mutated[:] = [getattr(arg, "_version", 0) != version for arg, version in zip(args, before, strict=True)]
        return out

    return watched


def compilations() -> int:
    return int(torch._dynamo.utils.counters["stats"]["unique_graphs"])


def recording(backend: str, graphs: list[Any]) -> Callable[..., Any]:
    """The backend, noting the fake values and the ShapeEnv of each graph that it is given."""

    def compile_graph(graph: torch.fx.GraphModule, example_inputs: list[Any]) -> Any:
        # Dynamo may empty the graph later.
        values = {node.name: node.meta.get("example_value") for node in graph.graph.nodes}
        outputs = [values[node.name] for node in graph.graph.output_node().all_input_nodes]
        graphs.append(SimpleNamespace(values=values, outputs=outputs, env=detect_fake_mode().shape_env))  # type: ignore[union-attr]
        return torch._dynamo.lookup_backend(backend)(graph, example_inputs)

    return compile_graph


def size_units(args: list[Any], dims: Dims) -> dict[int, int]:
    """For each dynamic size, the smallest dynamic size that divides it."""
    free = [arg.size(d) for arg, kinds in zip(args, dims, strict=True) for d, k in enumerate(kinds) if k != "static"]
    return {size: min(n for n in free if n > 1 and size % n == 0) for size in free if size > 1}
