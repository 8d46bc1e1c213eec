"""Which job comes next. With `--cases` it goes by counts alone; with `--time`, by shares of CPU time."""

import math
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import replace
from random import Random

from shapefuzz.aim.steering import Aim
from shapefuzz.campaign.cells import CELL_SOURCES, CellQueue
from shapefuzz.campaign.jobs import FuzzJob, Job
from shapefuzz.campaign.settings import Settings
from shapefuzz.campaign.triaging.jobs import CompareJob, Knowledge, RecheckJob, TriageJob
from shapefuzz.campaign.triaging.queue import TriageQueue
from shapefuzz.capture.neighbourhoods import NEIGHBOURS
from shapefuzz.process.isolation import Ended, Spent
from shapefuzz.strategies.generate.ops.opinfo import is_loaded
from shapefuzz.strategies.generate.profiles import FAVOURED, PROFILES

# Of the CPU time. Severe findings are seen to at once, up to their share. Milder ones wait for theirs.
SEVERE_TRIAGE_SHARE = 1 / 2
MILD_TRIAGE_SHARE = 1 / 30
MILD_TRIAGE_SHARE_AT_A_TARGET = 1 / 6
RECHECK_SHARE = 1 / 6
# Time that a running job is taken to have used until it ends and says.
_TYPICAL_JOB_SECONDS = 3.0
# The first compile in a process takes several seconds, which a very short run cannot spare.
_SECONDS_TO_START_COMPILING = 12.0
# Of the time for cases, by whether a source gives cells and whether it keeps to the core paths.
SHARES = {(True, True): 0.22, (True, False): 0.28, (False, True): 0.26, (False, False): 0.24}
# Beside those, in an aimed run: of the cases that have reached the target.
SHARE_OF_NEIGHBOURS = 0.25
# Where cells lead to the target, they get so much more. They share a C++ file, and a drawn case costs five of them.
_CELLS_AT_A_TARGET = 3
# Within its share, a source weighs 1 more for each of its new findings, up to a limit. That halves as it uses time.
_MOST_CREDIT, _SECONDS_TO_HALVE_CREDIT = 3, 30
# A job is to take about so long, which leaves the fork and the C++ compiler's fixed second a small part of it.
_SECONDS_FOR_A_JOB, _SECONDS_FOR_A_LONG_JOB = 4, 20
_CELLS_AT_FIRST, _MOST_ITEMS = 12, 150
# Reducing may go on for so long after `--time`.
_SECONDS_OF_GRACE = 45


def activity(job: Job) -> str:
    if isinstance(job, TriageJob):
        return "triage" if job.unreduced.signature.severity.may_reach(job.settings.fail_on) else "mild triage"
    return job.source if isinstance(job, FuzzJob) else "recheck"


class Scheduler:
    def __init__(self, settings: Settings, queue: TriageQueue, knowledge: Knowledge, cells: CellQueue) -> None:
        self.settings, self.queue, self.knowledge, self.cells = settings, queue, knowledge, cells
        self.aim = Aim(settings.target, settings.scope) if settings.target else None
        self.credit: dict[str, float] = defaultdict(float)
        self.finished: dict[str, int] = defaultdict(int)
        self.drawn: dict[str, int] = defaultdict(int)
        self.seconds: dict[str, float] = defaultdict(float)
        self.retries: deque[Job] = deque()
        self.rechecks: deque[RecheckJob] = deque()
        self.compiling = False
        self.take_stock()

    def take_stock(self) -> None:
        """Call it again when ops have been added."""
        self.profiles = [] if self.settings.sweeps or self.settings.origins else self.settings.scope.profiles()
        self.cells.take_stock()

    def note_spent(self, job: Job, spent: Spent) -> None:
        seconds = spent.cpu_seconds
        self.seconds[activity(job)] += seconds
        if isinstance(spent, Ended):
            self.finished[activity(job)] += len(job.items) if isinstance(job, FuzzJob) else 1
        self.credit[activity(job)] *= 0.5 ** (seconds / _SECONDS_TO_HALVE_CREDIT)

    def note_news(self, source: str) -> None:
        """Timing must have no say in a run by counts."""
        self.credit[source] = min(self.credit[source] + (self.settings.cases is None), _MOST_CREDIT)

    def next(self, running: list[Job], seconds_left: float) -> Job | None:
        while self.retries:
            retry = self.retries.popleft()
            if seconds_left > 0 or self.must_finish(retry):
                return retry
        if seconds_left <= 0:
            return self._triage(running, True, seconds_left)
        job = self._by_count(running) if self.settings.cases is not None else self._by_time(running, seconds_left)
        self.compiling |= bool(job and job.compiles)
        return job

    def must_finish(self, job: Job) -> bool:
        """Whether the exit status depends on the job, so that it runs even when time is up."""
        return isinstance(job, CompareJob) or (isinstance(job, TriageJob) and self.queue.is_severe(job.unreduced))

    def _fuzz(self, source: str, count: int) -> FuzzJob:
        settings, start, aim = self.settings, self.drawn[source], self.aim
        # A sweep leaves no cell out.
        is_hopeless = aim.is_hopeless if aim and not settings.sweeps else lambda cell: False
        is_drawn = source not in CELL_SOURCES
        items = tuple(range(start, start + count)) if is_drawn else self.cells.take(source, count, is_hopeless)
        self.drawn[source] += len(items)
        job = FuzzJob(settings, source, items, is_loaded(), avoided=tuple(self.knowledge.avoided.values()))
        if not (aim and is_drawn):
            return job
        return replace(job, steering=aim.steering(source, Random(f"{settings.seed}/{settings.shard}/{source}/{start}")))

    def shares(self) -> dict[str, float]:
        """Of the sources that have cases left. They need not add up to 1."""
        if self.settings.origins:
            return {NEIGHBOURS: 1}
        sources = *self.cells.sources(), *self.profiles
        weights = {source: FAVOURED.get(source, 1) + self.credit[source] for source in sources}
        kinds = {s: (s in CELL_SOURCES, CELL_SOURCES[s] if s in CELL_SOURCES else PROFILES[s].is_core) for s in weights}
        totals: dict[tuple[bool, bool], float] = defaultdict(float)
        for source, weight in weights.items():
            totals[kinds[source]] += weight

        def reach(source: str) -> float:
            if not self.aim:
                return 1
            cells_lead_there = source in CELL_SOURCES and self.aim.target.ops
            return self.aim.weight(source) * (_CELLS_AT_A_TARGET if cells_lead_there else 1)

        shares = {s: reach(s) * SHARES[kinds[s]] * weight / totals[kinds[s]] for s, weight in weights.items()}
        has_parents = self.aim and self.aim.has_parents and not self.settings.sweeps
        return shares | ({NEIGHBOURS: reach(NEIGHBOURS) * SHARE_OF_NEIGHBOURS} if has_parents else {})

    def _furthest_behind(self, spent: Mapping[str, float], next_batch: float) -> str:
        if self.settings.sweeps:
            return self.cells.sources()[0]
        shares, sources = self.shares(), list(spent)
        if self.aim:
            # A short run cannot give every profile a turn, so they take their turns as one.
            kinds = {source: "drawn" if source in PROFILES else source for source in sources}
            groups = [[source for source in sources if kinds[source] == kind] for kind in dict.fromkeys(kinds.values())]
            sources = min(groups, key=lambda group: sum(spent[s] for s in group) / sum(shares[s] for s in group))
        return min(sources, key=lambda source: (spent[source] + next_batch * bool(self.aim)) / shares[source])

    def _triage(self, running: list[Job], severe: bool, seconds_left: float = math.inf) -> TriageJob | None:
        unreduced = self.queue.take(severe, (job.unreduced for job in running if isinstance(job, TriageJob)))
        if unreduced is None:
            return None
        seconds = seconds_left + _SECONDS_OF_GRACE
        return TriageJob(self.settings, unreduced, self.knowledge, seconds=seconds)

    def _by_count(self, running: list[Job]) -> Job | None:
        assert self.settings.cases is not None
        if self.rechecks:
            return self.rechecks.popleft()
        left = self.settings.cases - sum(self.drawn.values())
        batches = {source: _usual_batch(source) for source in self.shares()}
        if left <= 0 or not batches:
            # Triage waits for the last case, so that its order does not depend on timing.
            is_drawing = any(isinstance(job, FuzzJob | RecheckJob) for job in running)
            return None if is_drawing else self._triage(running, True) or self._triage(running, False)
        # A batch of any source takes about the same time; small runs get smaller ones, to see every source.
        source = self._furthest_behind({source: self.drawn[source] / batch for source, batch in batches.items()}, 1)
        scale = 3 if self.settings.sweeps else min(1, self.settings.cases / (3 * sum(batches.values())))
        return self._fuzz(source, min(left, max(1, round(batches[source] * scale))))

    def _by_time(self, running: list[Job], seconds_left: float) -> Job | None:
        spent = defaultdict(float, self.seconds)
        for job in running:
            spent[activity(job)] += _TYPICAL_JOB_SECONDS
        total = sum(spent.values())
        if self.rechecks and (spent["recheck"] <= RECHECK_SHARE * total or not self.shares()):
            return self.rechecks.popleft()
        # Near the end, a new finding could not be triaged any more, and a waiting one can.
        closing = seconds_left < min(20.0, (self.settings.seconds or 0) / 8)
        each = (self.seconds["triage"] + _TYPICAL_JOB_SECONDS) / (self.finished["triage"] + 1)
        backlog = len(self.queue.severe()) * each / self.settings.workers
        mild = MILD_TRIAGE_SHARE_AT_A_TARGET if self.aim else MILD_TRIAGE_SHARE
        for severe, name, share in ((True, "triage", SEVERE_TRIAGE_SHARE), (False, "mild triage", mild)):
            is_due = spent[name] < share * total or (severe and (closing or backlog > seconds_left))
            if is_due and (triage := self._triage(running, severe, seconds_left)):
                return triage
        if not (sources := list(self.shares())):
            return self._triage(running, True, seconds_left) or self._triage(running, False, seconds_left)
        if closing or not (self.compiling or seconds_left > _SECONDS_TO_START_COMPILING):
            sources = [source for source in sources if not self._compiles(source)] or sources
        source = self._furthest_behind({source: spent[source] for source in sources}, _TYPICAL_JOB_SECONDS / 3)
        return self._fuzz(source, self._batch(source, seconds_left))

    def _compiles(self, source: str) -> bool:
        return not CELL_SOURCES[source] if source in CELL_SOURCES else FuzzJob(self.settings, source, ()).compiles

    def _batch(self, source: str, seconds_left: float) -> int:
        """Small at first, so that a short run sees every source, and then as many as have fitted into a job's time."""
        if not (self.seconds[source] and self.finished[source]):
            return max(1, _usual_batch(source) // (1 if source in CELL_SOURCES else 3))
        is_long = CELL_SOURCES.get(source) is False or self.settings.origins or self.settings.sweeps
        seconds = _SECONDS_FOR_A_LONG_JOB if is_long else _SECONDS_FOR_A_JOB
        affordable = min(seconds, max(1, seconds_left / (3 if self.aim and source in CELL_SOURCES else 8)))
        # The first few cases may have been cheap by chance, as are those that end before they compile.
        most = min(2 * self.finished[source], _MOST_ITEMS)
        return max(1, min(round(affordable * self.finished[source] / self.seconds[source]), most))


def _usual_batch(source: str) -> int:
    return PROFILES[source].batch if source in PROFILES else _CELLS_AT_FIRST
