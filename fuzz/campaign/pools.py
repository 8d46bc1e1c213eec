"""The local pool: each job in a fresh fork of this process, so that no job depends on another."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from multiprocessing.connection import wait
from typing import Any, Protocol

from shapefuzz.campaign.jobs import FuzzJob, Job, ran_until_death
from shapefuzz.campaign.messages import Done, Item, Running
from shapefuzz.campaign.settings import Settings
from shapefuzz.campaign.triaging.jobs import TriageJob
from shapefuzz.process.canary import require_working
from shapefuzz.process.isolation import Child, Died, HarnessError
from shapefuzz.process.scripts import own_runner, runner_for
from shapefuzz.process.warm_up import SECONDS_TO_WARM_UP, time_limit, warm_up, warm_up_inductor
from shapefuzz.strategies.availability import missing_for
from shapefuzz.strategies.case.codec import pretty
from shapefuzz.strategies.cells.cell import Cell, NoCase
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo
from shapefuzz.strategies.model import Case
from shapefuzz.triage.other_releases import require_dynamo_under

_LEAST_SECONDS_FOR_CANARY = 10
_LEAST_SECONDS_TO_WARM_UP = 60  # A severe finding is triaged even when the time is up, and may need a warm-up then.


def _within(seconds: float | None, least: float) -> float:
    return SECONDS_TO_WARM_UP if seconds is None else min(max(seconds, least), SECONDS_TO_WARM_UP)


def prepare(settings: Settings, started: float) -> None:
    """Sends the canary through the run's paths, within the run's time. A cluster's workers each send their own."""
    left = settings.seconds and settings.seconds + started - time.monotonic()
    with time_limit(_within(left, _LEAST_SECONDS_FOR_CANARY)):
        require_working(() if settings.scheduler else settings.variants, settings.scope.backend)
    if settings.against:
        require_dynamo_under(runner_for(settings.against), settings.variants)


@dataclass(frozen=True)
class Retry:
    """What is left to do of a job whose worker died."""

    job: Job


class Pool(Protocol):
    @property
    def idle(self) -> int: ...
    @property
    def jobs(self) -> list[Job]: ...
    def submit(self, job: Job) -> None: ...
    def poll(self, timeout: float) -> Iterator[tuple[Job, Any]]: ...
    def wind_up(self, job: Job) -> None:
        """End the job soon. A case that has begun gets its verdict first, since it may be one that hangs."""

    def close(self) -> Iterator[tuple[Job, Any]]: ...


@dataclass
class Worker:
    """One job in one child. It turns the child's death into an unreduced finding and a job to go on with."""

    job: Job
    child: Child
    running: Running = field(default_factory=lambda: Running(None))
    done: dict[Item, Case | None] = field(default_factory=dict)
    winding_up: bool = False

    @classmethod
    def start(cls, job: Job) -> "Worker":
        own_runner()
        if job.settings.against:
            runner_for(job.settings.against)
        if isinstance(job, FuzzJob) and job.opinfo:
            load_opinfo()
        with time_limit(_within(job.settings.seconds, _LEAST_SECONDS_TO_WARM_UP)):
            warm_up(job.compiles)
            if job.compiles and "inductor" in job.settings.scope.paths and not missing_for("inductor.static"):
                warm_up_inductor()
                if isinstance(job, TriageJob):
                    own_runner().expect_kernels()
        return cls(job, Child(job, job.settings.limits))

    def messages(self, timeout: float = 0) -> Iterator[Any]:
        for message in self.child.messages(timeout):
            match message:
                case Running():
                    self.running = message
                case Done(item):
                    self.done[item], self.running = self.running.case, Running(None)
                case Died():
                    yield from self._after(message)
                case "alive":
                    pass
                case _:
                    yield message

    def _after(self, died: Died) -> Iterator[Any]:
        if isinstance(self.job, FuzzJob):
            yield from self._after_fuzzing(self.job, died)
        elif not self.job.isolated:
            yield Retry(replace(self.job, isolated=True))
        else:
            about = f"\nwhile it triaged:\n{pretty(self.job.unreduced.case)}" if isinstance(self.job, TriageJob) else ""
            yield HarnessError(f"a worker died outside any case: {died.how}{about}")

    def _after_fuzzing(self, job: FuzzJob, died: Died) -> Iterator[Any]:
        item, case = self.running.item, self.running.case
        left = [other for other in job.items if other not in self.done and other != item]
        if case:
            yield (ran := ran_until_death(died, case, list(filter(None, self.done.values()))))
            yield from [job.settled(item, ran.unreduced_findings[0].signature)] if isinstance(item, Cell) else ()
        elif isinstance(item, Cell) and item not in job.plain:
            job, left = replace(job, plain=job.plain | {item}), [item, *left]
        elif isinstance(item, Cell):
            yield job.settled(item, NoCase.DIES)
        elif job.shares_compiler:
            job = replace(job, shares_compiler=False)
        else:
            lost, left = left[:1], left[1:]
            if died.how != "out of memory":
                yield HarnessError(f"a worker died outside any case: {died.how}\nwhile it made {job.source} {lost}")
        if left:
            yield Retry(replace(job, items=tuple(left)))


class LocalPool:
    def __init__(self, size: int) -> None:
        self.size = size
        self.workers: list[Worker] = []

    @property
    def idle(self) -> int:
        return self.size - len(self.workers)

    @property
    def jobs(self) -> list[Job]:
        return [worker.job for worker in self.workers]

    def submit(self, job: Job) -> None:
        self.workers.append(Worker.start(job))

    def poll(self, timeout: float) -> Iterator[tuple[Job, Any]]:
        wait([worker.child.connection for worker in self.workers], timeout)
        for worker in list(self.workers):
            before = worker.running.item
            messages = list(worker.messages())
            in_same_case = before is not None and worker.running.item == before
            if worker.winding_up and not worker.child.ended and not in_same_case:
                messages.append(worker.child.kill())
            if worker.child.ended:
                self.workers.remove(worker)
            yield from ((worker.job, message) for message in messages)

    def wind_up(self, job: Job) -> None:
        for worker in self.workers:
            worker.winding_up |= worker.job is job

    def close(self) -> Iterator[tuple[Job, Any]]:
        ended = [(worker.job, worker.child.kill()) for worker in self.workers if not worker.child.ended]
        self.workers.clear()
        return iter(ended)
