"""Which job comes next. With `--cases` it goes by counts alone; with `--time`, by shares of CPU time."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Set
from random import Random

from shapefuzz.aim.index import indexed_profiles
from shapefuzz.aim.steering import Aim, Steering
from shapefuzz.campaign.jobs import FuzzJob, Job
from shapefuzz.campaign.settings import Settings
from shapefuzz.campaign.triaging.jobs import CompareJob, Knowledge, RecheckJob, TriageJob
from shapefuzz.campaign.triaging.queue import TriageQueue
from shapefuzz.strategies.generate.ops.opinfo import GROUP, is_loaded
from shapefuzz.strategies.generate.profiles import PROFILES

# An op that no path has compared yet gets so many turns before the others get their first.
_TURNS_OWED = 2


class RoundRobin:
    """An op is known by its position among the scope's. `compared` holds names, and grows as the campaign goes."""

    def __init__(self, settings: Settings, compared: Set[str]) -> None:
        self.names = [op.name for op in settings.scope.selected_ops() if op.group == GROUP]
        self.order = Random(f"{settings.seed}/{settings.shard}").sample(range(len(self.names)), len(self.names))
        self.compared = compared
        self.turns: Counter[int] = Counter()

    def _served(self, position: int) -> int:
        return self.turns[position] + _TURNS_OWED * (self.names[position] in self.compared)

    @property
    def owes_turns(self) -> bool:
        return any(self._served(position) < _TURNS_OWED for position in self.order)

    def take(self, count: int) -> tuple[int, ...]:
        due = sorted(self.order, key=self._served)
        chosen = tuple(due[number % len(due)] for number in range(count))
        self.turns.update(chosen)
        return chosen


# Of the CPU time. Severe findings are seen to at once, up to their share. Milder ones wait for theirs.
SEVERE_TRIAGE_SHARE = 1 / 2
MILD_TRIAGE_SHARE = 1 / 30
RECHECK_SHARE = 1 / 6
# Time that a running job is taken to have used until it ends and says.
_TYPICAL_JOB_SECONDS = 3.0
# The first compile in a process takes several seconds, which a very short run cannot spare.
_SECONDS_TO_START_COMPILING = 12.0
# A run of this length owes each op of OpInfo its turn, whatever that yields.
_SECONDS_FOR_EVERY_OP = 480
_UNTIL_EVERY_OP_HAS_RUN = 2
_SECONDS_TO_FULL_BATCHES = 400
# Noting every function that is called about doubles a batch's time, and so does watching a target's lines.
_ONE_INDEXED_IN = 25
_ONE_WATCHED_IN = 4
# Reducing may go on for so long after `--time`.
_SECONDS_OF_GRACE = 45


def activity(job: Job) -> str:
    if isinstance(job, TriageJob):
        return "triage" if job.unreduced.signature.severity.rank <= job.settings.fail_on.rank else "mild triage"
    return job.profile if isinstance(job, FuzzJob) else "recheck"


class Scheduler:
    def __init__(self, settings: Settings, queue: TriageQueue, knowledge: Knowledge) -> None:
        self.settings, self.queue, self.knowledge = settings, queue, knowledge
        self.aim = Aim(settings.target, settings.scope) if settings.target else None
        # A plugin's cases would not load in the runs that lack it, and a few chosen ops would stand for all.
        self.may_index = bool(settings.seconds) and not settings.plugins and not settings.scope.ops
        self.indexed = indexed_profiles() if self.may_index else set()
        self.compared: set[str] = set()  # The ops that a path has compared, in a run by time.
        self.batches: dict[str, int] = defaultdict(int)
        self.drawn: dict[str, int] = defaultdict(int)
        self.seconds: dict[str, float] = defaultdict(float)
        self.retries: deque[Job] = deque()
        self.rechecks: deque[RecheckJob] = deque()
        self.compiling = False
        self.take_stock()

    def take_stock(self) -> None:
        """Call it again when ops have been added."""
        self.profiles = self.settings.scope.profiles()
        self.round_robin = RoundRobin(self.settings, self.compared)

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

    def _fuzz(self, profile: str, count: int) -> FuzzJob:
        settings, start = self.settings, self.drawn[profile]
        self.drawn[profile] += count
        self.batches[profile] += 1
        rng = Random(f"{settings.seed}/{settings.shard}/{profile}/{start}")
        steering = self.aim.steering(profile, self.profiles, rng) if self.aim else Steering()
        turns = self.round_robin.take(count) if profile == GROUP and not steering.ops else ()
        # A statement is reported as never run only if no case has gone unwatched.
        watches = bool(self.aim and (not self.aim.has_seen_all or self.batches[profile] % _ONE_WATCHED_IN == 1))
        indexes = self.may_index and (profile not in self.indexed or rng.randrange(_ONE_INDEXED_IN) == 0)
        self.indexed.add(profile)
        avoided = tuple(self.knowledge.avoided.values())
        return FuzzJob(settings, profile, start, start + count, is_loaded(), turns, steering, watches, indexes, avoided)

    def _shares(self) -> dict[str, float]:
        factors = self.aim.shares(self.profiles) if self.aim else dict.fromkeys(self.profiles, 1.0)
        long_run = (self.settings.seconds or 0) >= _SECONDS_FOR_EVERY_OP
        if GROUP in factors and long_run and self.round_robin.owes_turns:
            factors[GROUP] *= _UNTIL_EVERY_OP_HAS_RUN
        return {name: PROFILES[name].share * factor for name, factor in factors.items()}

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
        if left <= 0:
            # Triage waits for the last case, so that its order does not depend on timing.
            is_drawing = any(isinstance(job, FuzzJob | RecheckJob) for job in running)
            return None if is_drawing else self._triage(running, True) or self._triage(running, False)
        # A batch of any profile takes about the same time; small runs get smaller ones, to see every profile.
        profile = self._furthest_behind({name: self.drawn[name] / PROFILES[name].batch for name in self.profiles}, 1)
        scale = min(1, self.settings.cases / (3 * sum(PROFILES[name].batch for name in self.profiles)))
        return self._fuzz(profile, min(left, max(1, round(PROFILES[profile].batch * scale))))

    def _furthest_behind(self, spent: Mapping[str, float], next_batch: float) -> str:
        """An unaimed run gives every profile a first batch. An aimed one does so only when its share is due."""
        shares = self._shares()
        return min(spent, key=lambda name: (spent[name] + next_batch * bool(self.aim)) / shares[name])

    def _by_time(self, running: list[Job], seconds_left: float) -> Job | None:
        spent = defaultdict(float, self.seconds)
        for job in running:
            spent[activity(job)] += _TYPICAL_JOB_SECONDS
        total = sum(spent.values())
        if self.rechecks and spent["recheck"] <= RECHECK_SHARE * total:
            return self.rechecks.popleft()
        # Near the end, a new finding could not be triaged any more, and a waiting one can.
        closing = seconds_left < min(20.0, (self.settings.seconds or 0) / 8)
        backlog = len(self.queue.severe()) * _TYPICAL_JOB_SECONDS / self.settings.workers
        for severe, name, share in ((True, "triage", SEVERE_TRIAGE_SHARE), (False, "mild triage", MILD_TRIAGE_SHARE)):
            is_due = spent[name] < share * total or (severe and (closing or backlog > seconds_left))
            if is_due and (triage := self._triage(running, severe, seconds_left)):
                return triage
        affordable = not closing and (self.compiling or seconds_left > _SECONDS_TO_START_COMPILING)
        profiles = [
            k for k in self.profiles if affordable or not FuzzJob(self.settings, k, 0, 0).compiles
        ] or self.profiles
        profile = self._furthest_behind({name: spent[name] for name in profiles}, _TYPICAL_JOB_SECONDS / 3)
        # Small batches at first: a short run then sees every profile.
        scale = min(1, 0.35 + total / _SECONDS_TO_FULL_BATCHES)
        return self._fuzz(profile, max(1, round(PROFILES[profile].batch * scale)))
