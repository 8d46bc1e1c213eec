"""The job that draws cases and judges them."""

import hashlib
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import torch

from shapefuzz.aim.index import Example, functions_called
from shapefuzz.aim.steering import Steering
from shapefuzz.campaign.avoiding import around
from shapefuzz.campaign.coverage import Tracer
from shapefuzz.campaign.messages import Called, Ran, Reached, Running, statistics_of
from shapefuzz.campaign.settings import Settings
from shapefuzz.campaign.triaging.jobs import CompareJob, RecheckJob, TriageJob
from shapefuzz.oracles.finding import Severity
from shapefuzz.oracles.judge import judge, quietly
from shapefuzz.oracles.signature import Signature
from shapefuzz.oracles.traits import input_traits
from shapefuzz.plugins import load_plugins
from shapefuzz.process.isolation import Died, HarnessError, Send
from shapefuzz.reports.results import Counts
from shapefuzz.strategies.case.codec import loadable, pretty, to_json
from shapefuzz.strategies.case.syntax import op_in
from shapefuzz.strategies.draw import chance, example
from shapefuzz.strategies.generate.profiles import PROFILES
from shapefuzz.strategies.generate.programs import Hints, cases_of
from shapefuzz.strategies.generate.steering import groups_left_out, mutants_of
from shapefuzz.strategies.model import Case, compiles
from shapefuzz.triage.unreduced import MOST_EARLIER_CASES, UnreducedFinding


def _announce(send: Send, number: int, case: Case) -> None:
    send(Running(case, number))


def _digest(case: Case) -> int:
    return int.from_bytes(hashlib.sha256(repr((torch.__version__, case)).encode()).digest()[:7])


@dataclass(frozen=True)
class FuzzJob:
    """Cases `start` to `stop` of a profile. Each has a seed of its own, so the rest can go on after a death.

    `opinfo` says that OpInfo's ops are in play, and `turns` has one of them for each case, if the profile takes them in
    turn. With `watches_target` the job says which of the target's statements run, and with `indexes` which functions.
    """

    settings: Settings
    profile: str
    start: int
    stop: int
    opinfo: bool = False
    turns: tuple[int, ...] = ()
    steering: Steering = field(default_factory=Steering)
    watches_target: bool = False
    indexes: bool = False
    avoided: tuple[Signature, ...] = ()  # Of the known bugs that keep firing.

    @property
    def compiles(self) -> bool:
        return PROFILES[self.profile].compiles and any(map(compiles, self.settings.scope.paths))

    @cached_property
    def _parents(self) -> list[Case]:
        return list(filter(None, map(loadable, self.steering.parents)))

    def _draw(self, number: int, announce: Callable[[Case], None]) -> tuple[Case, bool]:
        """The case, and whether it is one that an unaimed run could have drawn in its place."""
        profile, scope, steering = self.profile, self.settings.scope, self.steering
        seed = f"{self.settings.seed}/{self.settings.shard}/{profile}"
        is_mutant = example(chance(steering.mutants), f"{seed}/mutant {number}") if self._parents else False
        if is_mutant:
            return example(mutants_of(self._parents, profile, scope, announce), f"{seed}/{number}"), False
        without = groups_left_out(profile, f"{seed}/batch {number // PROFILES[profile].batch}")
        hints = Hints(without, self.turns[number - self.stop] if self.turns else None)
        strategy = cases_of(profile, replace(scope, ops=steering.ops or scope.ops), hints, announce=announce)
        return example(strategy, f"{seed}/{number}"), not steering.ops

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
        for number in range(self.start, self.stop):
            case = None
            try:
                with quietly():
                    case, fresh = self._draw(number, partial(_announce, send, number))
                    _announce(send, number, case)
                    case = around(case, self.avoided, f"{settings.seed}/{self.profile}/{number}")
                _announce(send, number, case)
                profiling = functions_called() if self.indexes else nullcontext(set[str]())
                with tracer.on() if tracer else nullcontext(), profiling as functions:
                    verdict = judge(case, settings.oracles, settings.scope.paths)
            except MemoryError:
                raise
            except Exception:
                send(HarnessError(f"{pretty(to_json(case)) if case else ''}\n{traceback.format_exc()}".strip()))
                continue
            findings = tuple(UnreducedFinding.of(case, finding, earlier) for finding in verdict.first_findings())
            earlier.append(to_json(case))
            drawn = Example(self.profile, _digest(case), earlier[-1])
            arcs, lines = tracer.take() if tracer else (set(), set())
            if settings.target and self.watches_target:
                send(Reached(drawn, settings.target.statements_among(lines), fresh))
            if functions:
                send(Called(drawn, frozenset(functions)))
            send(Ran(drawn.digest, statistics_of(self.profile, verdict), findings, frozenset(arcs - arcs_sent)))
            arcs_sent |= arcs


def ran_until_death(died: Died, case: Case, earlier: list[Case]) -> Ran:
    """The message that a dead worker could not send. Triage finds out which path it died on."""
    ops = frozenset(op_in(case, step.code) for step in case.steps)
    op, traits = op_in(case, case.steps[-1].code), tuple(sorted(input_traits(case)))
    signature = Signature("errors", "", died.how, Severity.CRASH, op, None, "", traits, inner_ops=ops)
    unreduced = UnreducedFinding(signature, to_json(case), tuple(map(to_json, earlier[-MOST_EARLIER_CASES:])))
    return Ran(_digest(case), Counts(), (unreduced,))


Job = FuzzJob | TriageJob | RecheckJob | CompareJob
