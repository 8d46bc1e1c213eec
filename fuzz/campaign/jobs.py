"""The job that draws or builds cases, and judges them."""

import hashlib
import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch

from shapefuzz.aim.index import Example, functions_called
from shapefuzz.aim.steering import Steering
from shapefuzz.campaign.avoiding import around
from shapefuzz.campaign.coverage import Tracer
from shapefuzz.campaign.messages import Called, Done, Item, Ran, Reached, Running, Settled, outcomes_of, statistics_of
from shapefuzz.campaign.settings import Settings
from shapefuzz.campaign.triaging.jobs import CompareJob, RecheckJob, TriageJob
from shapefuzz.oracles.batching import can_compile_ahead, compiled_ahead
from shapefuzz.oracles.execute.calling import Compiled
from shapefuzz.oracles.finding import Severity
from shapefuzz.oracles.judge import judge, quietly
from shapefuzz.oracles.signature import Signature
from shapefuzz.oracles.traits import input_traits
from shapefuzz.plugins import load_plugins
from shapefuzz.process.isolation import Died, HarnessError, Send
from shapefuzz.reports.results import Counts
from shapefuzz.strategies.case.codec import loadable, pretty, to_json
from shapefuzz.strategies.case.syntax import op_in
from shapefuzz.strategies.cells.building import case_of
from shapefuzz.strategies.cells.cell import TARGETS, Cell, NoCase
from shapefuzz.strategies.draw import chance, example
from shapefuzz.strategies.generate.ops.opinfo import LISTINGS
from shapefuzz.strategies.generate.profiles import PROFILES
from shapefuzz.strategies.generate.programs import Hints, cases_of
from shapefuzz.strategies.generate.steering import groups_left_out, mutants_of
from shapefuzz.strategies.model import Case, Method, compiles, method_of, path_of
from shapefuzz.triage.unreduced import MOST_EARLIER_CASES, UnreducedFinding

# Of CPU time. Eager needs milliseconds for a cell, unless an edge value makes it hang.
_SECONDS_TO_BUILD = 5


def _digest(case: Case) -> int:
    return int.from_bytes(hashlib.sha256(repr((torch.__version__, case)).encode()).digest()[:7])


@dataclass(frozen=True)
class FuzzJob:
    """Cells, or some cases of the profile `source`. Each has a seed of its own, so the rest can go on after a death.

    `opinfo` says that OpInfo's ops are in play. With `watches_target` the job says which of the target's statements
    run, and with `indexes` which functions.
    """

    settings: Settings
    source: str
    items: tuple[Item, ...]
    opinfo: bool = False
    steering: Steering = field(default_factory=Steering)
    watches_target: bool = False
    indexes: bool = False
    avoided: tuple[Signature, ...] = ()  # Of the known bugs that keep firing.
    plain: frozenset[Cell] = frozenset()  # Those that eager has died on, with edge values.
    shares_compiler: bool = True

    @property
    def compiles(self) -> bool:
        if self.source not in PROFILES:
            return any(TARGETS[item.target].compiles for item in self.items if isinstance(item, Cell))
        return PROFILES[self.source].compiles and any(map(compiles, self.settings.scope.paths))

    @cached_property
    def _parents(self) -> list[Case]:
        return list(filter(None, map(loadable, self.steering.parents)))

    def _draw(self, number: int, send: Send) -> tuple[Case, bool]:
        """The case, and whether it is one that an unaimed run could have drawn in its place."""
        profile, scope, steering = self.source, self.settings.scope, self.steering
        seed = f"{self.settings.seed}/{self.settings.shard}/{profile}"

        def announce(case: Case) -> None:
            send(Running(number, case))

        is_mutant = example(chance(steering.mutants), f"{seed}/mutant {number}") if self._parents else False
        if is_mutant:
            strategy = mutants_of(self._parents, profile, scope, announce)
        else:
            hints = Hints(groups_left_out(profile, f"{seed}/batch {number // PROFILES[profile].batch}"))
            strategy = cases_of(profile, replace(scope, ops=steering.ops or scope.ops), hints, announce=announce)
        announce(case := example(strategy, f"{seed}/{number}"))
        return around(case, self.avoided, f"{seed}/{number}"), not (is_mutant or steering.ops)

    def _build(self, cell: Cell, send: Send) -> Case | None:
        send(Running(cell))
        signal.setitimer(signal.ITIMER_PROF, _SECONDS_TO_BUILD)  # Its signal kills.
        try:
            case = case_of(cell, LISTINGS[cell.op], cell in self.plain)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        if isinstance(case, NoCase):
            send(self.settled(cell, case))
            return None
        scope = self.settings.scope
        return replace(case, variants=self._variants(cell), backend=scope.backend or case.backend)

    def _variants(self, cell: Cell) -> tuple[str, ...]:
        return tuple(v for v in TARGETS[cell.target].variants if path_of(v) in self.settings.scope.paths)

    def settled(self, cell: Cell, outcome: Signature | str) -> Settled:
        """The same on all its paths."""
        return Settled(cell, dict.fromkeys(map(path_of, self._variants(cell)), outcome))

    def _cases(self, send: Send) -> Iterator[tuple[Item, Case, bool]]:
        for item in self.items:
            case, fresh = None, False
            with _reporting_errors(send, item), quietly():
                case, fresh = (self._build(item, send), False) if isinstance(item, Cell) else self._draw(item, send)
            if case:
                yield item, case, fresh
            else:
                send(Done(item))

    def _with_compiled(self, send: Send, tracer: Tracer | None) -> Iterator[tuple[Item, Case, bool, Compiled | None]]:
        """Cases that generate code wait until the others have run, and are then compiled together."""
        # What a drawn case runs steers later draws, and can be told only if it is compiled in its own turn.
        is_watched = self.settings.coverage or self.watches_target or self.indexes
        may_wait = self.shares_compiler and not (is_watched and self.source in PROFILES)
        waiting: dict[Item, tuple[Case, bool]] = {}
        for item, case, fresh in self._cases(send):
            if may_wait and can_compile_ahead(case):
                waiting[item] = case, fresh
            else:
                yield item, case, fresh, None
        if not waiting:
            return
        cases = {item: case for item, (case, _) in waiting.items()}
        with quietly(), tracer.on() if tracer else nullcontext():
            ahead = compiled_ahead(cases, lambda item, case: send(Running(item, case)))
        for item in sorted(waiting, key=lambda item: item not in ahead):
            yield item, *waiting[item], ahead.get(item)

    def _tracer(self) -> Tracer | None:
        settings = self.settings
        files = list(settings.measured) if settings.coverage else []
        if settings.target and self.watches_target:
            files += [file.removeprefix("torch/") for file in settings.target.files]
        return Tracer(files, branches=settings.coverage) if files else None

    def __call__(self, send: Send) -> None:
        settings = self.settings
        load_plugins(settings.plugins)
        earlier: list[dict[str, Any]] = []
        tracer, arcs_sent = self._tracer(), set[str]()
        for item, case, fresh, ahead in self._with_compiled(send, tracer):
            send(Running(item, case))
            # A cell that is compiled brings its own later calls.
            probing = not (isinstance(item, Cell) and method_of(case.variants[0]) == Method.COMPILE)
            with _reporting_errors(send, item, case):
                profiling = functions_called() if self.indexes else nullcontext(set[str]())
                with tracer.on() if tracer else nullcontext(), profiling as functions:
                    verdict = judge(case, settings.oracles, settings.scope.paths, probing=probing, ahead=ahead)
                findings = tuple(UnreducedFinding.of(case, finding, earlier) for finding in verdict.first_findings())
                earlier.append(to_json(case))
                drawn = Example(self.source, _digest(case), earlier[-1])
                arcs, lines = tracer.take() if tracer else (set(), set())
                if settings.target and self.watches_target:
                    send(Reached(drawn, settings.target.statements_among(lines), fresh))
                if functions:
                    send(Called(drawn, frozenset(functions)))
                send(Ran(drawn.digest, statistics_of(self.source, verdict), findings, frozenset(arcs - arcs_sent)))
                arcs_sent |= arcs
                if isinstance(item, Cell):
                    send(Settled(item, outcomes_of(verdict, findings)))
            send(Done(item))


@contextmanager
def _reporting_errors(send: Send, item: Item, case: Case | None = None) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception:
        about = pretty(to_json(case)) if case else repr(item) if isinstance(item, Cell) else ""
        send(HarnessError(f"{about}\n{traceback.format_exc()}".strip()))


def ran_until_death(died: Died, case: Case, earlier: list[Case]) -> Ran:
    """The message that a dead worker could not send. Triage finds out which path it died on."""
    ops = frozenset(op_in(case, step.code) for step in case.steps)
    op, traits = op_in(case, case.steps[-1].code), tuple(sorted(input_traits(case)))
    signature = Signature("errors", "", died.how, Severity.CRASH, op, None, "", traits, inner_ops=ops)
    unreduced = UnreducedFinding(signature, to_json(case), tuple(map(to_json, earlier[-MOST_EARLIER_CASES:])))
    return Ran(_digest(case), Counts(), (unreduced,))


Job = FuzzJob | TriageJob | RecheckJob | CompareJob
