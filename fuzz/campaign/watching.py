"""What each case of a job runs of torch, where the run measures coverage or is aimed."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode

from shapefuzz.aim.steering import Reached
from shapefuzz.aim.target import Line, Target
from shapefuzz.campaign.coverage import Tracer
from shapefuzz.oracles.judge import Verdict, quietly
from shapefuzz.oracles.readers.gradients import with_gradients
from shapefuzz.strategies.case.codec import to_json
from shapefuzz.strategies.case.source import build_inputs, build_program
from shapefuzz.strategies.case.syntax import callees_in
from shapefuzz.strategies.cells.cell import Cell
from shapefuzz.strategies.model import Case


def has_verdict(verdict: Verdict) -> bool:
    return not all(observation.inconclusive for observation in verdict.observations)


def _aten_calls(case: Case) -> set[str]:
    """Forward and backward, each with and without its overload. A composite op never gets to the dispatcher."""
    called = {name.replace(".", "_") for step in case.steps for name in callees_in(step.code)}
    called |= {f"{name}.default" for name in called}

    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            called.update((func.__name__, func.__name__.partition(".")[0]))
            return func(*args, **(kwargs or {}))

    with quietly(), suppress(Exception):
        args = build_inputs(case.inputs)
        with Spy():  # type: ignore[no-untyped-call]
            with_gradients(build_program(case))(*args)
    return called


class Watch:
    """`measured` are the files whose branches count."""

    def __init__(self, measured: Sequence[str], target: Target | None) -> None:
        files = [*measured, *(file.removeprefix("torch/") for file in (target.files if target else ()))]
        self.target, self.tracer = target, Tracer(files, branches=bool(measured)) if files else None
        self.lines: dict[Hashable, set[Line]] = defaultdict(set)
        self.arcs, self.arcs_sent = set[str](), set[str]()

    @contextmanager
    def on(self, item: Hashable) -> Iterator[None]:
        if not self.tracer:
            yield
            return
        with self.tracer.on():
            yield
        arcs, lines = self.tracer.take()
        self.arcs |= arcs
        self.lines[item] |= lines

    def new_arcs(self) -> frozenset[str]:
        new, self.arcs_sent = self.arcs - self.arcs_sent, set(self.arcs)
        return frozenset(new)

    def reached(self, item: Hashable, verdict: Verdict, cell: Cell | None) -> Reached | None:
        lines, target = self.lines.pop(item, ()), self.target
        if not target:
            return None
        statements = target.statements_among(lines)
        calls_an_op = bool(target.aten_ops) and not _aten_calls(verdict.case).isdisjoint(target.aten_ops)
        is_test = bool(statements & target.asked or calls_an_op) and has_verdict(verdict)
        return Reached(to_json(verdict.case), statements, is_test, cell)
