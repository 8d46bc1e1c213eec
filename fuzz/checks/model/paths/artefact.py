"""What an export and a shipped artefact share: one trace, and the inputs that it has to take."""

import re
from dataclasses import replace
from typing import Any

import torch
from torch.fx._pytree import tree_flatten_spec

from shapefuzz.checks.model.guards import Guard
from shapefuzz.checks.model.paths.base import GraphRunner, Path
from shapefuzz.checks.model.search.dims import Dim
from shapefuzz.checks.model.search.inputs import Trial
from shapefuzz.checks.model.state import Snapshot
from shapefuzz.checks.model.subject import Function, Outcome, Subject

_INPUT_CHECK = re.compile(r"Guard failed|Expected input at|Runtime assertion failed|Invalid value range")


def refuses_input(error: Exception | None) -> bool:
    return bool(_INPUT_CHECK.search(str(error)))


class Artefact(Path):
    """A callable that was traced once. It need not take what lies outside the dims that were promised."""

    def __init__(self, subject: Subject, dims: list[Dim]) -> None:
        super().__init__(subject, dims)
        self.traced_at = subject.inputs.example
        self.program: torch.export.ExportedProgram | None = None
        # Compiled code, such as AOTInductor's, is made for the strides of its example.
        self.takes_any_layout = True
        self.is_declared = True  # The user has asked for it.

    def use(self, artefact: Any) -> None:
        if isinstance(artefact, torch.export.ExportedProgram):
            self.program, artefact = artefact, artefact.module()
        is_module = isinstance(artefact, torch.nn.Module)
        self._function, self._state = artefact, Snapshot({"function": artefact} if is_module else {})

    def restore(self, thoroughly: bool = False) -> None:
        self._state.restore(thoroughly)

    def broken_guard(self, trial: Trial) -> Guard | None:
        return next((guard for guard in self.guards if not all(map(guard.holds_at, trial))), None)

    def _is_promised(self, guard: Guard) -> bool:
        return all(dim.promised for dim in self.dims if dim.axes.keys() & set(guard.axes.values()))

    def _has_to_take(self, trial: Trial) -> bool:
        """Whether each dim without a promised range is as it was in the trace. With no range, all but the data is."""
        assert self.traced_at
        unpromised = [dim for dim in self.dims if not dim.promised]
        if len(unpromised) == len(self.dims):
            return self.is_declared and all(replace(call, data="") == self.traced_at for call in trial)
        return all(dim.size_in(call) == dim.size_in(self.traced_at) for dim in unpromised for call in trial)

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
