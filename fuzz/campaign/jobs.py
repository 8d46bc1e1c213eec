"""The job that draws or builds cases, and judges them."""

import hashlib
import signal
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from random import Random
from typing import Any

import torch

from shapefuzz.aim.steering import Steering
from shapefuzz.campaign.avoiding import around
from shapefuzz.campaign.cells import CELL_SOURCES
from shapefuzz.campaign.messages import Done, Item, Ran, Running, Settled, outcomes_of, statistics_of
from shapefuzz.campaign.settings import Settings
from shapefuzz.campaign.triaging.jobs import CompareJob, RecheckJob, TriageJob
from shapefuzz.campaign.watching import Watch, has_verdict
from shapefuzz.capture.neighbourhoods import NEIGHBOURS, Neighbourhoods, near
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
from shapefuzz.strategies.draw import example
from shapefuzz.strategies.generate.ops.opinfo import LISTINGS
from shapefuzz.strategies.generate.profiles import PROFILES
from shapefuzz.strategies.generate.programs import Hints, cases_of
from shapefuzz.strategies.generate.steering import groups_left_out, mutants_of
from shapefuzz.strategies.model import Case, Method, compiles, method_of, path_of
from shapefuzz.triage.unreduced import MOST_EARLIER_CASES, UnreducedFinding

# Of CPU time. Eager needs milliseconds for a cell, unless an edge value makes it hang.
_SECONDS_TO_BUILD = 5
_MUTANTS = 0.4  # The share of an aimed batch.


def _digest(case: Case) -> int:
    return int.from_bytes(hashlib.sha256(repr((torch.__version__, case)).encode()).digest()[:7])


@dataclass(frozen=True)
class FuzzJob:
    """Cells, or some cases of `source`. Each has a seed of its own, so the rest can go on after a death.

    `opinfo` says that OpInfo's ops are in play.
    """

    settings: Settings
    source: str
    items: tuple[Item, ...]
    opinfo: bool = False
    steering: Steering = field(default_factory=Steering)
    avoided: tuple[Signature, ...] = ()  # Of the known bugs that keep firing.
    plain: frozenset[Cell] = frozenset()  # Those that eager has died on, with edge values.
    shares_compiler: bool = True

    @property
    def compiles(self) -> bool:
        if self.source in CELL_SOURCES:
            return any(TARGETS[item.target].compiles for item in self.items if isinstance(item, Cell))
        may_compile = self.source == NEIGHBOURS or PROFILES[self.source].compiles
        return may_compile and any(map(compiles, self.settings.scope.paths))

    @cached_property
    def _parents(self) -> list[Case]:
        return list(filter(None, map(loadable, self.steering.parents)))

    @cached_property
    def _neighbourhoods(self) -> Neighbourhoods:
        return Neighbourhoods(self.settings.origins, self.settings.scope, self.settings.seed)

    def _draw(self, number: int, send: Send) -> Case | None:
        profile, scope, steering = self.source, self.settings.scope, self.steering
        seed = f"{self.settings.seed}/{self.settings.shard}/{profile}"

        def announce(case: Case) -> None:
            send(Running(number, case))

        rng = Random(f"{seed}/mutant {number}")
        if profile == NEIGHBOURS and not self.settings.origins:
            return near(rng.choice(self._parents), scope, rng, announce) if self._parents else None
        if profile == NEIGHBOURS:
            index, count = self.settings.shard
            return self._neighbourhoods.case(number, number * count + index - 1, announce)
        if self._parents and rng.random() < _MUTANTS:
            strategy = mutants_of(self._parents, profile, scope, announce)
        else:
            hints = Hints(groups_left_out(profile, f"{seed}/batch {number // PROFILES[profile].batch}"))
            strategy = cases_of(profile, replace(scope, ops=steering.ops or scope.ops), hints, announce=announce)
        announce(case := example(strategy, f"{seed}/{number}"))
        return around(case, self.avoided, f"{seed}/{number}")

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

    def _cases(self, send: Send) -> Iterator[tuple[Item, Case]]:
        for item in self.items:
            case = None
            with _reporting_errors(send, item), quietly():
                case = self._build(item, send) if isinstance(item, Cell) else self._draw(item, send)
            if case:
                yield item, case
            else:
                send(Done(item))

    def _with_compiled(self, send: Send, watch: Watch) -> Iterator[tuple[Item, Case, Compiled | None]]:
        """Cases that generate code wait until the others have run, and are then compiled together."""
        waiting: dict[Item, Case] = {}
        for item, case in self._cases(send):
            if self.shares_compiler and can_compile_ahead(case):
                waiting[item] = case
            else:
                yield item, case, None

        def announced(item: Item | None) -> AbstractContextManager[None]:
            send(Running(item, None if item is None else waiting[item]))
            return watch.on(item)

        with quietly():
            ahead = compiled_ahead(waiting, announced) if waiting else {}
        for item in sorted(waiting, key=lambda item: item not in ahead):
            yield item, waiting[item], ahead.get(item)

    def __call__(self, send: Send) -> None:
        settings = self.settings
        load_plugins(settings.plugins)
        earlier: list[dict[str, Any]] = []
        watch = Watch(settings.measured if settings.coverage else (), settings.target)
        for item, case, ahead in self._with_compiled(send, watch):
            send(Running(item, case))
            cell = item if isinstance(item, Cell) else None
            # A cell that is compiled brings its own later calls.
            probing = not (cell and method_of(case.variants[0]) == Method.COMPILE)
            with _reporting_errors(send, item, case):
                with watch.on(item):
                    verdict = judge(case, settings.oracles, settings.scope.paths, probing=probing, ahead=ahead)
                findings = tuple(UnreducedFinding.of(case, finding, earlier) for finding in verdict.first_findings())
                earlier.append(to_json(case))
                reached, counts = watch.reached(item, verdict, cell), statistics_of(self.source, verdict)
                counts.update([("dtype", cell.dtype)] if cell and has_verdict(verdict) else [])
                is_neighbour = self.source == NEIGHBOURS and (findings or has_verdict(verdict))
                neighbour = self._neighbourhoods.labels.get(item) if is_neighbour else None
                send(Ran(_digest(case), counts, findings, watch.new_arcs(), reached, neighbour))
                if cell:
                    send(Settled(cell, outcomes_of(verdict, findings)))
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
