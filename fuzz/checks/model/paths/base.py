"""What every path has: it runs a trial, and helps to find the line at fault."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch

from shapefuzz.checks.model.blaming.timeline import Arcs, Branches
from shapefuzz.checks.model.guards import Guard
from shapefuzz.checks.model.search.dims import Dim
from shapefuzz.checks.model.search.inputs import Call, Trial
from shapefuzz.checks.model.subject import Function, Outcome, Subject

# Runs a graph on flat arguments, in the place of whatever would have run it.
GraphRunner = Callable[[torch.fx.GraphModule, Any], Any]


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
