"""Which job comes next. With `--cases` it goes by counts alone; with `--time`, by shares of CPU time."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Set
from random import Random

from shapefuzz.campaign.corpus import Corpus
from shapefuzz.campaign.jobs import FuzzJob, Job, RecheckJob, TriageJob
from shapefuzz.campaign.settings import Settings
from shapefuzz.campaign.triage_queue import Backlog
from shapefuzz.strategies.generate.ops.opinfo import GROUP, is_loaded
from shapefuzz.strategies.generate.profiles import KINDS

# An op that no path has compared yet gets so many turns before the others get their first.
_TURNS_OWED = 2


class Rota:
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


TRIAGE_SHARE = 1 / 3
RECHECK_SHARE = 1 / 6
# Time that a running job is taken to have used until it ends and says.
_TYPICAL_JOB_SECONDS = 3.0
# The first compile in a process takes several seconds, which a very short run cannot spare.
_SECONDS_TO_START_COMPILING = 12.0
_BATCHES_PER_ROUND = 32
_BATCHES_TO_JUDGE = 4
# A run of this length owes each op of OpInfo its turn, whatever that yields.
_SECONDS_FOR_EVERY_OP = 480
_UNTIL_EVERY_OP_HAS_RUN = 2
_SECONDS_TO_FULL_BATCHES = 400
# Tracing arcs more than doubles a batch's time.
_ONE_TRACED_IN = 12


def activity(job: Job) -> str:
    if isinstance(job, TriageJob):
        return "dear triage" if job.sighting.dear else "triage"
    return job.kind if isinstance(job, FuzzJob) else "recheck"


class Schedule:
    def __init__(
        self, settings: Settings, backlog: Backlog, corpus: Corpus, confirmed: Callable[[], frozenset[str]]
    ) -> None:
        self.settings, self.backlog, self.corpus, self.confirmed = settings, backlog, corpus, confirmed
        self.batches: dict[str, int] = defaultdict(int)
        self.settled = 0
        self.drawn: dict[str, int] = defaultdict(int)
        self.seconds: dict[str, float] = defaultdict(float)
        self.retries: deque[Job] = deque()
        self.rechecks: deque[RecheckJob] = deque()
        self.compiling = False
        self.take_stock()

    def take_stock(self) -> None:
        """Call it again when ops have been added."""
        self.kinds = self.settings.scope.kinds()
        self.rota = Rota(self.settings, self.corpus.compared)

    def next(self, running: list[Job], seconds_left: float) -> Job | None:
        if self.retries:
            return self.retries.popleft()
        job = self._by_count(running) if self.settings.cases is not None else self._by_time(running, seconds_left)
        self.compiling |= bool(job and job.compiles)
        return job

    def _fuzz(self, kind: str, count: int) -> FuzzJob:
        settings, start = self.settings, self.drawn[kind]
        self.drawn[kind] += count
        self.batches[kind] += 1
        self.corpus.fade(kind)
        rng = Random(f"{settings.seed}/{kind}/parents {start}")
        steered = settings.guided and KINDS[kind].mutants
        parents, tried = (self.corpus.parents(rng, kind), frozenset(self.corpus.tried)) if steered else ((), None)
        sampled = settings.guided and settings.cases is None and self.batches[kind] % _ONE_TRACED_IN == 0
        traced, turns = settings.coverage or sampled, self.rota.take(count) if kind == GROUP else ()
        return FuzzJob(settings, kind, start, start + count, parents, traced, is_loaded(), tried, turns)

    def _rate(self, kind: str) -> float:
        per_batch = self.seconds[kind] / self.batches[kind] if self.settings.cases is None else 1
        return self.corpus.yields[kind] / max(per_batch, 0.5)

    def _share(self, kind: str) -> float:
        """The kind's own share, from halved to doubled by how its recent yield compares with the others'."""
        long_run = (self.settings.seconds or 0) >= _SECONDS_FOR_EVERY_OP
        if kind == GROUP and long_run and self.rota.owes_turns:
            return _UNTIL_EVERY_OP_HAS_RUN * KINDS[kind].share
        # Everything is new to the first batches, whichever kind they are of.
        if not self.settings.guided or min(self.batches[name] for name in self.kinds) < _BATCHES_TO_JUDGE:
            return KINDS[kind].share
        mean = sum(map(self._rate, self.kinds)) / len(self.kinds)
        return KINDS[kind].share * (min(2, max(0.5, self._rate(kind) / mean)) if mean else 1)

    def _triage(self, again: bool, dear: bool = False) -> TriageJob | None:
        sighting = self.backlog.take(again, dear)
        return TriageJob(self.settings, sighting, self.confirmed()) if sighting else None

    def _by_count(self, running: list[Job]) -> Job | None:
        assert self.settings.cases is not None
        if self.rechecks:
            return self.rechecks.popleft()
        left = self.settings.cases - sum(self.drawn.values())
        fuzzing = any(isinstance(job, FuzzJob) for job in running)
        if left <= 0 or sum(self.batches.values()) - self.settled >= _BATCHES_PER_ROUND:
            # What comes next waits for the round's last case, so that it does not depend on timing.
            if fuzzing:
                return None
            self.corpus.settle()
            self.settled = sum(self.batches.values())
        if left > 0:
            # A batch of any kind takes about the same time; small runs get smaller ones, to see every kind.
            kind = min(self.kinds, key=lambda name: self.drawn[name] / KINDS[name].batch / self._share(name))
            scale = min(1, self.settings.cases / (3 * sum(KINDS[name].batch for name in self.kinds)))
            return self._fuzz(kind, min(left, max(1, round(KINDS[kind].batch * scale))))
        return self._triage(again=False)

    def _by_time(self, running: list[Job], seconds_left: float) -> Job | None:
        spent = defaultdict(float, self.seconds)
        for job in running:
            spent[activity(job)] += _TYPICAL_JOB_SECONDS
        total = sum(spent.values())
        if self.rechecks and spent["recheck"] <= RECHECK_SHARE * total:
            return self.rechecks.popleft()
        # Near the end, a new sighting could not be triaged any more, and a waiting one can.
        closing = seconds_left < min(20.0, (self.settings.seconds or 0) / 8)
        due = closing or spent["triage"] + spent["dear triage"] < TRIAGE_SHARE * total
        # Cheap sightings keep a third of it, or each compiled one would hold up ten of them.
        dear = not closing and spent["dear triage"] < 2 * spent["triage"]
        if due and (triage := self._triage(again=True, dear=dear)):
            return triage
        affordable = self.compiling or seconds_left > _SECONDS_TO_START_COMPILING
        kinds = [k for k in self.kinds if affordable or not FuzzJob(self.settings, k, 0, 0).compiles] or self.kinds
        kind = min(kinds, key=lambda name: spent[name] / self._share(name))
        # Small batches at first: a short run then sees every kind, and learns from each before its next.
        return self._fuzz(kind, round(KINDS[kind].batch * min(1, 0.35 + total / _SECONDS_TO_FULL_BATCHES)))
