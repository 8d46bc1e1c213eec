"""What eager computes in one call, in order, and where it goes another way than a trace did."""

import gc
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import CodeType, FrameType, FunctionType
from typing import Any

import torch

from shapefuzz.checks.model.search.inputs import Trial
from shapefuzz.checks.model.sites import Site, is_model_code
from shapefuzz.checks.model.stance import stance
from shapefuzz.checks.model.subject import Subject
from shapefuzz.oracles.tolerance.dispatch import OnPlainTensors, OpCall, plain_tensors

_ASKS_ABOUT_TRACING = {"is_compiling", "is_exporting", "is_dynamo_compiling", "is_tracing", "is_scripting"}
# For each instruction that ran, those that came next. One line may hold a branch, as `a if n > 1 else b` does.
Arcs = dict[tuple[CodeType, int], set[int]]


@dataclass
class Fork:
    """It `asks` if the model has other code for a trace on purpose."""

    time: int
    site: Site
    why: str
    asks: bool = False


def _assumed_constant() -> set[CodeType]:
    """Of the functions under `assume_constant_result`. A frame does not lead to its function."""
    functions = (held for held in gc.get_objects() if type(held) is FunctionType)
    return {function.__code__ for function in functions if "_dynamo_marked_constant" in vars(function)}


class Branches:
    """Follows model code. `traced` has the arcs of the run that the other side was traced from."""

    def __init__(self, on_fork: Callable[..., None] = lambda *_: None, traced: Arcs | None = None):
        self.on_fork, self.traced = on_fork, traced or {}
        self.arcs: Arcs = defaultdict(set)
        self._constant = _assumed_constant()

    def follow(self, run: Callable[[], Any]) -> Any:
        before = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            return run()
        finally:
            sys.settrace(before)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        code, caller, last = frame.f_code, frame.f_back, None
        if caller and is_model_code(caller.f_code.co_filename):
            if code.co_name in _ASKS_ABOUT_TRACING:
                why = f"This line asks {code.co_name}(), so a trace runs other code."
                self.on_fork(caller, caller.f_lineno, why, True)
            elif code in self._constant:
                why = f"{code.co_name} is under assume_constant_result, so a graph keeps what it first returned."
                self.on_fork(caller, caller.f_lineno, why)

        def on_instruction(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal last
            if event == "opcode":
                if last:
                    self.arcs[code, last[0]].add(frame.f_lasti)
                    if frame.f_lasti not in self.traced.get((code, last[0]), {frame.f_lasti}):
                        why = "At this input, eager takes another branch here than the trace did."
                        self.on_fork(frame, last[1], why)
                last = frame.f_lasti, frame.f_lineno
            return on_instruction

        frame.f_trace_opcodes = is_model_code(code.co_filename)
        return on_instruction if frame.f_trace_opcodes else None


class Timeline(OnPlainTensors):
    """Time counts ops. `ops` has the name and the site of each."""

    def __init__(self, subject: Subject, trial: Trial, traced: Arcs | None) -> None:
        super().__init__()
        self.subject = subject
        self.ops: list[tuple[str, Site]] = []
        self.forks: list[Fork] = []
        self._values: dict[object, list[tuple[int, torch.Tensor]]] = defaultdict(list)
        self._branches = Branches(self._on_fork, traced)
        with stance("force_eager"):
            subject.run(self._call, trial, mode=self)

    def _call(self, *args: Any, **kwargs: Any) -> Any:
        """Only the last call of a trial counts."""
        for record in (self.ops, self.forks, self._values):
            record.clear()
        return self._branches.follow(lambda: self.subject.function(*args, **kwargs))

    def _on_fork(self, frame: FrameType, line: int, why: str, asks: bool = False) -> None:
        site = self.subject.sites.here(frame)
        site = replace(site, lines=(*site.lines[:-1], (frame.f_code.co_filename, line)))
        self.forks.append(Fork(len(self.ops), site, why, asks))

    def handle(self, call: OpCall) -> Any:
        out = call.run()
        for tensor in plain_tensors(out):
            self._values[tensor.shape, tensor.dtype].append((len(self.ops), tensor.clone()))
        self.ops.append((call.name, self.subject.sites.here()))
        return out

    def has_op_at(self, site: Site) -> bool:
        return any(site.lines[-1] in at.lines for _, at in self.ops)

    def counterpart(self, name: str, site: Site, after: int) -> int | None:
        """When eager runs what a node stands for. A shipped export has only the frames of `forward`."""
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
