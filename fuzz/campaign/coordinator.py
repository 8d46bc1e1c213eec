"""The coordinator: hands out jobs, stores what comes back, and tells the listeners."""

import math
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from itertools import filterfalse
from typing import Any

import torch

from shapefuzz.aim.steering import FEWEST_CASES
from shapefuzz.aim.target import Target
from shapefuzz.campaign.cells import CELL_SOURCES, CellQueue
from shapefuzz.campaign.coverage import branch_table
from shapefuzz.campaign.jobs import Job
from shapefuzz.campaign.messages import Elsewhere, Ran, RanAgainst, Rechecked, Reproduced, Settled
from shapefuzz.campaign.pools import LocalPool, Pool, Retry, prepare
from shapefuzz.campaign.scheduler import Scheduler, activity
from shapefuzz.campaign.settings import Settings
from shapefuzz.campaign.triaging.findings import Findings
from shapefuzz.campaign.triaging.jobs import CompareJob, TriageJob
from shapefuzz.campaign.triaging.queue import TriageQueue
from shapefuzz.capture.neighbourhoods import Outcomes
from shapefuzz.process.isolation import HarnessError, Spent
from shapefuzz.reports.catalogue import catalogue
from shapefuzz.reports.results import (
    FAILING_STATUSES,
    Counts,
    Entry,
    Event,
    Finished,
    Found,
    Listener,
    Progress,
    Results,
    TimelinePoint,
)
from shapefuzz.store.baseline import Accepted, read_baseline
from shapefuzz.store.database import Store, Stored, open_store
from shapefuzz.store.status import entry_of, results_of
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.generate.ops.opinfo import OpInfoDump
from shapefuzz.triage.other_releases import release_under
from shapefuzz.triage.pipeline import Triaged
from shapefuzz.triage.unreduced import UnreducedFinding

_SECONDS_BETWEEN_SAVES = 2.0
_SECONDS_FOR_REPORTS = 0.5
_SECONDS_TO_COUNT_BRANCHES = 3.0
_OF_CELLS = "cells of build"


class Campaign:
    """`worth_triage` and `stop` let the self-test look for one fault and end when it is found."""

    def __init__(
        self, settings: Settings, store: Store, baseline: dict[str, Accepted], listeners: Sequence[Listener]
    ) -> None:
        self.settings, self.store, self.baseline, self.listeners = settings, store, baseline, listeners
        self.torch = str(torch.__version__)
        self.findings = Findings(settings, store, baseline)
        self.queue = TriageQueue(store, self.torch, settings)
        self.cells = CellQueue(settings, store)
        self.scheduler = Scheduler(settings, self.queue, self.findings.knowledge, self.cells)
        catalogue()  # Workers inherit it.
        self.arcs = store.arcs(self.torch)
        self.elsewhere: set[str] = set()
        self.neighbours = Outcomes(settings.origins)
        notes = store.notes()
        self.coverage = notes.get("coverage", {}) if notes.get("torch") == self.torch else {}
        # A sweep skips the cells that earlier runs have done on this build, so what those compared counts.
        self.compared = store.counts_under(_OF_CELLS, self.cells.build) if settings.sweeps else Counts()
        self.totals, self.unsaved = store.counts(), Counts()
        self.harness_errors: list[str] = []
        self.cases = 0
        self.worth_triage: Callable[[UnreducedFinding], bool] = lambda unreduced: True
        self.stopped, self.signal = False, 0
        self.own_cpu = 0.0
        self.scheduler.rechecks.extend(self.findings.rechecks())
        # The other interpreter may have changed since the last run, so nothing is carried over.
        self.against: dict[str, str] = {}
        self.against_torch = release_under(settings.against, settings.plugins) if settings.against else ""
        self.unannounced: set[str] = set()
        for stored in self.findings.stored.values():
            self._compare(stored)

    def _entry(self, stored: Stored) -> Entry:
        entry = entry_of(stored, self.settings.use_catalogue, self.baseline, self.against)
        return replace(entry, is_elsewhere=stored.report.id in self.elsewhere)

    def _compare(self, stored: Stored) -> bool:
        """Whether the finding has to wait for `--against`."""
        waits = bool(self.settings.against) and self._entry(stored).status in FAILING_STATUSES
        if waits:
            self.against[stored.report.id] = "not run"  # The run may be cut short before it has an outcome.
            self.scheduler.retries.append(CompareJob(self.settings, stored.report))
        return waits

    def stop(self, signal_number: int = 0, *_: object) -> None:
        self.stopped, self.signal = True, signal_number

    def _emit(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)

    def run(self, pool: Pool, started: float) -> Results:
        settings, dump = self.settings, OpInfoDump()
        self.scheduler.take_stock()
        deadline = started + (settings.seconds or math.inf) - _SECONDS_FOR_REPORTS
        deadline -= _SECONDS_TO_COUNT_BRANCHES * settings.coverage
        saved = shown = 0.0
        try:
            while not self.stopped:
                left = deadline - time.monotonic()
                self._take_in(dump)
                if dump.process and settings.cases is not None:
                    time.sleep(0.1)
                    continue
                while pool.idle and not self.stopped and (job := self.scheduler.next(pool.jobs, left)):
                    pool.submit(job)
                if pool.idle and not pool.jobs:
                    break
                if left <= 0:
                    for job in filterfalse(self.scheduler.must_finish, pool.jobs):
                        pool.wind_up(job)
                for job, message in pool.poll(0.2):
                    self._receive(job, message)
                elapsed = time.monotonic() - started
                if elapsed - saved >= _SECONDS_BETWEEN_SAVES:
                    saved = elapsed
                    self._save()
                if elapsed - shown >= 0.25:
                    shown = elapsed
                    self._emit(self._progress(elapsed))
        except UsageError as error:  # The cluster is gone. What has come back is still saved and reported.
            self.harness_errors.append(str(error))
        finally:
            dump.close()
            ended = list(pool.close())
        for job, message in ended:
            self._account(job, message)
        if settings.coverage:
            self.coverage = branch_table(self.arcs, settings.measured)
        self._save(ended=True)
        results = results_of(self.store)
        self._emit(Finished(results))
        return results

    def _progress(self, elapsed: float) -> Progress:
        settings, cells = self.settings, self.cells
        fraction = elapsed / settings.seconds if settings.seconds else self.cases / (settings.cases or math.inf)
        progress = Progress(elapsed, fraction, self.cases, len(self.findings.stored))
        if not settings.sweeps:
            return progress
        left = (cells.total - cells.done) * elapsed / cells.done_in_this_run if cells.done_in_this_run else None
        fraction = max(fraction, cells.done / (cells.total or 1))
        return replace(progress, fraction=fraction, cells=(cells.done, cells.total), seconds_left=left)

    def _unproved(self) -> list[str]:
        reasons = [f"the run was cut short by {signal.Signals(self.signal).name}"] if self.signal else []
        if self.scheduler.aim and self._tests() < FEWEST_CASES:
            reasons.append(f"{self._tests()} cases tested what was aimed at, and a pass takes {FEWEST_CASES}")
        reasons += self.neighbours.unproved()
        return reasons + self.settings.never_compared(self.compared)

    def _tests(self) -> int:
        return self.compared["tests", self.settings.target.key] if self.settings.target else 0

    def _take_in(self, dump: OpInfoDump) -> None:
        try:
            if dump.collect(wait=False):
                self.scheduler.take_stock()
        except UsageError as error:  # The run goes on with the core ops, and ends with status 2.
            self.harness_errors.append(str(error))

    def _receive(self, job: Job, message: Any) -> None:
        match message:
            case Ran():
                self._count(job, message)
            case Settled():
                self.cells.settle(message, self.queue.key_of)
            case Triaged():
                assert isinstance(job, TriageJob)
                self._record(job, message)
            case Elsewhere(identifier):
                self.elsewhere.add(identifier)
            case Reproduced(findings):
                self.findings.knowledge.findings.update(findings)
            case Rechecked(instead=instead):
                self.findings.note_recheck(message)
                if message.id in self.findings.stored and message.id not in self.against:
                    self._compare(self.findings.stored[message.id])
                if instead:
                    self.queue.add_changed(instead)
            case RanAgainst(identifier, outcome):
                self.against[identifier] = outcome
                if identifier in self.unannounced:
                    self.unannounced.remove(identifier)
                    self._emit(Found(self._entry(self.findings.stored[identifier])))
            case Retry(again):
                self.scheduler.retries.append(again)
            case HarnessError(text):
                self.harness_errors.append(text)
            case Spent():
                self._account(job, message)

    def _count(self, job: Job, ran: Ran) -> None:
        self.cases += 1
        compared = Counts(ran.counts)
        if ran.reached and self.settings.target:
            compared["tests", self.settings.target.key] = int(ran.reached.is_test)
        self.compared.update(compared)
        if activity(job) in CELL_SOURCES:
            self.unsaved.update({(_OF_CELLS, self.cells.build, *key): n for key, n in compared.items()})
        self.add_arcs(ran.arcs)
        if self.store.add_case(ran.digest):
            self.unsaved.update({**ran.counts, ("cases",): 1})
        if ran.reached and self.scheduler.aim:
            self.scheduler.aim.note(activity(job), ran.reached)
        # A case that has died could not say what it ran.
        is_near = not ran.reached or ran.reached.is_near
        findings = list(filter(self.worth_triage, ran.unreduced_findings))
        for unreduced in findings:
            self.queue.add(replace(unreduced, source=activity(job)), is_near)
        if ran.neighbour:
            severe = filter(self.queue.is_severe, findings)
            self.neighbours.note(*ran.neighbour, [self.queue.key_of(unreduced.signature) for unreduced in severe])

    def add_arcs(self, arcs: Iterable[str]) -> None:
        new = set(arcs) - self.arcs
        self.arcs |= new
        self.store.add_arcs(self.torch, new)

    def _account(self, job: Job, ended: Spent) -> None:
        self.scheduler.note_spent(job, ended)
        milliseconds = round(1000 * ended.cpu_seconds)
        self.unsaved["cpu ms",] += milliseconds
        self.unsaved[("triage cpu ms",) if isinstance(job, TriageJob) else ("kind", activity(job), "cpu_ms")] += (
            milliseconds
        )

    def _record(self, job: TriageJob, triaged: Triaged) -> None:
        if triaged.report and triaged.report.is_flaky and not triaged.report.known and not job.isolated:
            # Tries in one process may have leaned on state that earlier ones left behind.
            self.scheduler.retries.append(replace(job, isolated=True))
            return
        self.queue.done(job.unreduced, triaged.id)
        if not triaged.id:
            return
        self.unsaved["triage", triaged.id, "reduced" if triaged.reduced else "recognised"] += 1
        stored = self.findings.note_triaged(triaged, self.queue.is_severe(job.unreduced))
        # Under `--against` the cause may yet turn out to fail nothing.
        if triaged.reduced and triaged.id in self.findings.stored and not self.settings.against:
            self.queue.note_reduced(job.unreduced, self._entry(self.findings.stored[triaged.id]))
        if stored:
            self._save()
            if self._entry(stored).fails(self.settings.fail_on):
                self.scheduler.note_news(job.unreduced.source)
            if self._compare(stored):
                self.unannounced.add(triaged.id)
            else:
                self._emit(Found(self._entry(stored)))

    def _save(self, ended: bool = False) -> None:
        cpu = time.process_time()
        self.unsaved["cpu ms",] += round(1000 * (cpu - self.own_cpu))
        self.own_cpu = cpu
        self.store.add_counts(self.unsaved)
        self.totals.update(self.unsaved)
        self.unsaved = Counter()
        self.store.add_point(TimelinePoint.of(self.totals, len(self.findings.stored), len(self.arcs)))
        settings = self.settings
        notes = {
            "torch": self.torch, "seed": settings.seed, "plugins": settings.plugins, "fail_on": settings.fail_on,
            "use_catalogue": settings.use_catalogue, "accepted": sorted(self.baseline),
            "harness_errors": self.harness_errors[:1000], "stale_baseline": sorted(self.findings.stale),
            "coverage": self.coverage, "signal": self.signal,
            "against": self.against, "against_torch": self.against_torch,
            "left_out": settings.left_out(), **self._notes_of_aim(),
            "starts": {start.name: asdict(start) for start in self.neighbours.starts(self.queue.ids)},
            "cells": {"{}/{}".format(*settings.shard): (self.cells.total, self.cells.done)},
            "unproved": self._unproved() if ended else ["the run has not come to its end"],
        }  # fmt: skip
        for key, value in notes.items():
            self.store.put_note(key, value)
        self.store.commit()

    def _notes_of_aim(self) -> dict[str, Any]:
        aim = self.scheduler.aim
        target = aim.target if aim else Target((), frozenset())
        return {
            "lines_asked": _as_text(target.asked), "lines_run": _as_text(aim.ran if aim else ()),
            "untraceable": target.untraceable, "ops_asked": target.aten_ops,
            "tests_of_target": {"{}/{}".format(*self.settings.shard): self._tests()} if aim else {},
            "elsewhere": sorted(self.elsewhere),
        }  # fmt: skip


def _as_text(lines: Iterable[tuple[str, int]]) -> list[str]:
    return [f"{file}:{number}" for file, number in sorted(lines)]


@contextmanager
def _on_interrupt(handler: Callable[..., None]) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)


def run_campaign(settings: Settings, listeners: Sequence[Listener], started: float, arcs: Iterable[str]) -> Results:
    """`started` is the monotonic time from which `--time` counts, and `arcs` are those that ran before."""
    baseline = read_baseline(settings.baseline) if settings.baseline else {}
    prepare(settings, started)
    with open_store(settings.out, write=True) as store:
        campaign = Campaign(settings, store, baseline, listeners)
        campaign.add_arcs(arcs)
        pool: Pool = LocalPool(settings.workers)
        if settings.scheduler:
            from shapefuzz.campaign.cluster import DaskPool

            pool = DaskPool(settings.scheduler)
        with _on_interrupt(campaign.stop):
            return campaign.run(pool, started)
