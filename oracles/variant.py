"""A Variant: one way of running a program, and what it promises about the result."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from shapefuzz.oracles.properties import METADATA
from shapefuzz.oracles.readers.runs import Program
from shapefuzz.strategies.case.source import build_inputs, build_program, dims_of
from shapefuzz.strategies.input_kinds.subclass import MESHES
from shapefuzz.strategies.model import Arguments, Case, tensors_of


@dataclass(frozen=True)
class Variant:
    """`run` is named PATH_VARIANT and needs torch only. The names of its parameters say what it is given."""

    run: Callable[..., Any]
    promises: tuple[str, ...] = METADATA  # The properties of each result that have to equal eager's.
    cache_off: "Variant | None" = None  # The same run without the dispatch cache.
    cache_off_twice: "Variant | None" = None  # The fairer control if `run` runs twice: a first run leaves guards.
    tried_in_blame: bool = False  # Triage tries it, to find the lowest variant that has a fault.
    has_real_run: bool = True  # Whether eager can run the same inputs here.
    real_results: bool = True  # Whether a call gives tensors with data and storage.
    keeps_aliasing: bool = True  # Results share storage with each other and with inputs as in eager.
    keeps_grad_mode: bool = True  # A graph of ops below autograd has no place for `no_grad`.
    keeps_detach: bool = True  # The default decompositions turn `detach` into `alias`, as `make_fx` documents.
    takes_subclasses: bool = True
    takes_modules: bool = False  # Every compiled function does; a trace or an export has to say so.
    example_only: bool = False  # Each call repeats all of its work, so there are no probes.
    tensors_only: bool = False  # It takes and returns nothing but plain tensors that need no gradient.
    backend: str | None = None  # The Dynamo backend, if it is not the case's.
    runs_twice: bool = False  # It may run the program more than once on the same arguments.
    probed: bool = False  # A compile is so expensive that it is tried at every other input that its guards accept.
    trait: str | None = None  # Sets its findings apart from those of the path's other variants.
    makes_graph: bool = False  # Its trace holds a graph, which is run on real tensors too.
    same_ops: bool = False  # A subclass sees the very ops that it sees in eager.
    keeps_sizes_symbolic: bool = False  # A size that is declared dynamic may not become a constant.
    declares_ranges: bool = False  # Every size in the declared range has to be accepted.

    @cached_property
    def name(self) -> str:
        return self.run.__name__.replace("_", ".", 1)

    @cached_property
    def parameters(self) -> list[str]:
        return [p.name for p in inspect.signature(self.run).parameters.values() if p.default is p.empty]

    @property
    def symbolic(self) -> bool:
        return "dims" in self.parameters

    def prepare(self, case: Case, program: Program, call: Arguments, backend: Any = None) -> Callable[[], Any]:
        """The variant with its arguments built, ready to run."""
        makers: dict[str, Callable[[], Any]] = {
            "program": lambda: program,
            "args": lambda: build_inputs(call),
            "dims": lambda: dims_of(call),
            "backend": lambda: backend,
            "earlier_traces": lambda: case.earlier_traces,
            "distributions": lambda: distributions_of(case.inputs),
            "twin": lambda: build_program(case.twin or case),
            "twin_args": lambda: build_inputs((case.twin or case).inputs),
        }
        arguments = [makers[name]() for name in self.parameters]
        return lambda: self.run(*arguments)


def distributions_of(call: Arguments) -> list[tuple[tuple[int, ...], list[str]] | None]:
    """For each tensor that is a DTensor: the shape of its mesh, and its placements as source."""
    traits = [dict(spec.wrappers[-1].traits) if spec.wrappers else {} for spec in tensors_of(call)]
    return [(MESHES[t["mesh"]], [t["placement"], t["second_placement"]]) if "mesh" in t else None for t in traits]
