"""What eager computes in one call, in order, and where it goes another way than a trace did."""

import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import CodeType, FrameType
from typing import Any

import torch

from shapefuzz.checks.model.search.inputs import Trial
from shapefuzz.checks.model.sites import Site, is_model_code
from shapefuzz.checks.model.subject import Subject
from shapefuzz.oracles.tolerance.dispatch import OnPlainTensors, OpCall, plain_tensors

_ASKS_ABOUT_TRACING = {"is_compiling", "is_exporting", "is_dynamo_compiling", "is_tracing", "is_scripting"}
# For each line that ran, the lines that came next. None stands for the function's return.
Arcs = dict[tuple[CodeType, int], set[int | None]]


@dataclass
class Fork:
    time: int
    site: Site
    why: str


class Branches:
    """Follows the lines of model code. `traced` has the arcs of the run that the other side was traced from."""

    def __init__(self, on_fork: Callable[[FrameType, int, str], None] = lambda *_: None, traced: Arcs | None = None):
        self.on_fork, self.traced = on_fork, traced or {}
        self.arcs: Arcs = defaultdict(set)

    def follow(self, run: Callable[[], Any]) -> Any:
        before = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            return run()
        finally:
            sys.settrace(before)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        code, caller, last = frame.f_code, frame.f_back, None
        if code.co_name in _ASKS_ABOUT_TRACING and caller and is_model_code(caller.f_code.co_filename):
            self.on_fork(caller, caller.f_lineno, f"This line asks {code.co_name}(), so a trace runs other code.")

        def on_line(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal last
            line = frame.f_lineno if event == "line" else None
            if last and event != "exception":
                self.arcs[code, last].add(line)
                if line not in self.traced.get((code, last), {line}):
                    self.on_fork(frame, last, "At this input, eager takes another branch here than the trace did.")
            last = line or last
            return on_line

        return on_line if is_model_code(code.co_filename) else None


class Timeline(OnPlainTensors):
    """Time counts ops. `ops` has the name and the site of each."""

    def __init__(self, subject: Subject, trial: Trial, traced: Arcs | None) -> None:
        super().__init__()
        self.subject, self.traced = subject, traced
        self.ops: list[tuple[str, Site]] = []
        self.forks: list[Fork] = []
        self._values: dict[object, list[tuple[int, torch.Tensor]]] = defaultdict(list)
        subject.run(self._call, trial, mode=self)

    def _call(self, *args: Any, **kwargs: Any) -> Any:
        """Only the last call of a trial counts."""
        for record in (self.ops, self.forks, self._values):
            record.clear()
        return Branches(self._on_fork, self.traced).follow(lambda: self.subject.function(*args, **kwargs))

    def _on_fork(self, frame: FrameType, line: int, why: str) -> None:
        site = self.subject.sites.here(frame)
        site = replace(site, lines=(*site.lines[:-1], (frame.f_code.co_filename, line)))
        self.forks.append(Fork(len(self.ops), site, why))

    def handle(self, call: OpCall) -> Any:
        out = call.run()
        for tensor in plain_tensors(out):
            self._values[tensor.shape, tensor.dtype].append((len(self.ops), tensor.clone()))
        self.ops.append((call.name, self.subject.sites.here()))
        return out

    def counterpart(self, name: str, site: Site, after: int) -> int | None:
        """When eager runs what a node stands for. Export keeps only the frames of `forward`, and eager has all."""
        later = list(enumerate(self.ops))[after:]
        within = [(time, op) for time, (op, at) in later if site.lines and site.lines[-1] in at.lines]
        namesakes = [time for time, op in within if op == name]
        return next(iter(namesakes or [time for time, _ in within if time > after]), None)

    def changes_value(self, name: str, time: int, tensor: torch.Tensor) -> bool:
        """Whether the op at `time` has this name, and gives something else of the tensor's size."""
        given = [value for at, value in self._values.get((tensor.shape, tensor.dtype), ()) if at == time]
        return bool(given) and self.ops[time][0] == name and not torch.equal(given[0], tensor)

    def time_of(self, tensor: torch.Tensor, after: int) -> int | None:
        """When eager had this value, if ever. Views and copies repeat a value, so the first from `after` on counts."""
        known = sorted(self._values.get((tensor.shape, tensor.dtype), ()), key=lambda entry: entry[0] < after)
        return next((time for time, value in known if torch.allclose(value, tensor, 1e-5, 1e-6, equal_nan=True)), None)
