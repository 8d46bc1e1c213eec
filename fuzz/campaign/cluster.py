"""The same jobs on a Dask cluster."""

import threading
import time
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from shapefuzz.campaign.jobs import FuzzJob, Job
from shapefuzz.campaign.pools import Worker
from shapefuzz.process.canary import require_working
from shapefuzz.process.helper import Helper, pinned_hash_seed
from shapefuzz.process.isolation import HarnessError
from shapefuzz.strategies.errors import UsageError

_THREAD = threading.local()
_SECONDS_BETWEEN_HEADCOUNTS = 2
_SECONDS_WITHOUT_WORKERS = 60


def _releases() -> str:
    import torch

    try:
        return f"torch {torch.__version__} and shapefuzz {version('shapefuzz')}"
    except PackageNotFoundError:
        return f"torch {torch.__version__}"


def _run_remotely(job: Job, wanted: str, hash_seed: dict[str, str]) -> list[Any]:
    if _releases() != wanted:
        raise UsageError(f"a Dask worker has {_releases()}, but this run has {wanted}")
    # A Dask worker has threads, so it cannot safely fork.
    if not hasattr(_THREAD, "helper"):
        _THREAD.helper = Helper(hash_seed)
    if _THREAD.helper.hash_seed != hash_seed:  # The worker outlives a run, and the next may have another seed.
        _THREAD.helper.close()
        _THREAD.helper = Helper(hash_seed)
    return list(_THREAD.helper.call(_messages_of, job))


def _messages_of(job: Job) -> list[Any]:
    require_working(job.settings.variants, job.settings.scope.backend)
    worker = Worker.start(job)
    messages: list[Any] = []
    while not worker.child.ended:
        messages += worker.messages(timeout=0.5)
    return messages


class DaskPool:
    """Dask runs the job of a lost worker again on another."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise UsageError("--scheduler needs Dask: install shapefuzz with its `dask` extra") from None
        try:
            self.client: Any = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UsageError(f"--scheduler {address}: {error}") from None
        self.futures: dict[Any, Job] = {}
        self.threads, self.counted, self.staffed = 0, 0.0, time.monotonic()
        for worker, found in self.client.run(_releases, on_error="return").items():
            if found != _releases():
                self.client.close()
                raise UsageError(f"the Dask worker at {worker} has {found}, but this run has {_releases()}")

    def _count_workers(self) -> None:
        now = time.monotonic()
        if now - self.counted > _SECONDS_BETWEEN_HEADCOUNTS:
            try:
                self.threads, self.counted = sum(self.client.nthreads().values()), now
            except Exception as error:
                raise UsageError(f"the Dask scheduler was lost: {error}") from None
        if self.threads:
            self.staffed = now
        elif now - self.staffed > _SECONDS_WITHOUT_WORKERS:
            raise UsageError(f"the Dask cluster has had no worker for {_SECONDS_WITHOUT_WORKERS}s")

    @property
    def idle(self) -> int:
        return max(0, max(1, self.threads) - len(self.futures))

    @property
    def jobs(self) -> list[Job]:
        return list(self.futures.values())

    def submit(self, job: Job) -> None:
        self.futures[self.client.submit(_run_remotely, job, _releases(), pinned_hash_seed(), pure=False, retries=2)] = (
            job
        )

    def poll(self, timeout: float) -> Iterator[tuple[Job, Any]]:
        self._count_workers()
        done = [future for future in self.futures if future.done()]
        if not done:
            time.sleep(min(timeout, 0.05))
        for future in done:
            job = self.futures.pop(future)
            if future.status == "finished":
                yield from ((job, message) for message in future.result())
            elif not future.cancelled() and isinstance(future.exception(), UsageError):
                raise UsageError(f"a job failed on the cluster: {future.exception()}")  # So would every other.
            else:
                cause = "it was cancelled" if future.cancelled() else future.exception()
                yield job, HarnessError(f"a job failed on the cluster: {cause}")

    def wind_up(self, job: Job) -> None:
        """A worker reports on a batch only as a whole, so that is waited for."""
        if not (self.threads and isinstance(job, FuzzJob)):
            self.futures = {future: other for future, other in self.futures.items() if other is not job}

    def close(self) -> Iterator[tuple[Job, Any]]:
        self.client.close()
        return iter(())
