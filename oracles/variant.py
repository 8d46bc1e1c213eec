"""A Variant: one way of running a program, and what it promises about the result."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from shapefuzz.oracles.properties import METADATA
from shapefuzz.oracles.readers import Program
from shapefuzz.strategies.case.source import build_inputs, build_program, dims_of
from shapefuzz.strategies.model import Arguments, Case


@dataclass(frozen=True)
class Variant:
    """`run` is named PATH_VARIANT and needs torch only. The names of its parameters say what it is given."""

    run: Callable[..., Any]
    promises: tuple[str, ...] = METADATA  # The properties of each result that have to equal eager's.
    cache_off: "Variant | None" = None  # The same run without the dispatch cache.
    cache_off_twice: "Variant | None" = None  # The fairer control if `run` runs twice: a first run leaves guards.
    tried_in_blame: bool = False  # The others differ from such a one only in how inputs arrive.
    has_real_run: bool = True  # Whether eager can run the same inputs here.
    real_results: bool = True  # Whether a call gives tensors with data and storage.
    takes_subclasses: bool = True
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
            "twin": lambda: build_program(case.twin or case),
            "twin_args": lambda: build_inputs((case.twin or case).inputs),
        }
        arguments = [makers[name]() for name in self.parameters]
        return lambda: self.run(*arguments)
