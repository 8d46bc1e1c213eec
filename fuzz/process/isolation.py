"""Running a function in a forked process with a memory cap and a time limit between signs of life."""

import ctypes
import multiprocessing
import os
import resource
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil
import torch

Send = Callable[[object], None]
_PR_SET_PDEATHSIG = 1
_DEATHS = {signal.SIGSEGV: "segfault", signal.SIGBUS: "segfault", signal.SIGKILL: "out of memory"}


@dataclass(frozen=True)
class Limits:
    """Per case. The memory comes on top of what the process holds when it forks."""

    seconds: float = 60
    megabytes: int = 2048

    def shortened(self) -> "Limits":
        """Still long enough for most cases that end at all."""
        return Limits(min(self.seconds, max(3, self.seconds / 15)), self.megabytes)


@dataclass(frozen=True)
class Died:
    how: str


@dataclass(frozen=True)
class HarnessError:
    text: str


@dataclass(frozen=True)
class Spent:
    cpu_seconds: float


class Ended(Spent):
    """The last message from every child."""


def die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _confine(limits: Limits, parent: int) -> None:
    die_with_parent()
    if os.getppid() != parent:
        os._exit(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # torch remakes its thread pool after a fork, and aborts if autograd's threads race to do that.
    torch.set_num_threads(1)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError, ValueError):  # No /proc, or a lower cap is in force already.
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        cap = pages * resource.getpagesize() + (limits.megabytes << 20)
        resource.setrlimit(resource.RLIMIT_AS, (cap, resource.getrlimit(resource.RLIMIT_AS)[1]))
    # torch prints partial graphs and C++ warnings straight to these.
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, 1)
    os.dup2(silence, 2)


def _seconds_without_a_core(pid: int) -> float:
    """A busy machine is no hang. Only Linux keeps this figure."""
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/schedstat").read_text().split()[1]) / 1e9
    return 0


class Child:
    """`work(send)` in a fork. Whatever it sends comes out of `messages`, and counts as a sign of life."""

    def __init__(self, work: Callable[[Send], None], limits: Limits) -> None:
        self.limits, self.ended = limits, False
        self.connection, writer = multiprocessing.Pipe(duplex=False)
        parent = os.getpid()
        sys.stdout.flush()
        self.pid = os.fork()
        if self.pid == 0:
            self._live(work, writer, parent)
        writer.close()
        self.heard = time.monotonic()

    def _live(self, work: Callable[[Send], None], writer: Connection, parent: int) -> None:
        try:
            self.connection.close()
            _confine(self.limits, parent)
            work(writer.send)
            writer.send(None)
        except MemoryError:
            os.kill(os.getpid(), signal.SIGKILL)
        except BaseException:
            writer.send(HarnessError(traceback.format_exc()))
            writer.send(None)
        finally:
            os._exit(0)

    def messages(self, timeout: float = 0) -> Iterator[Any]:
        """What has arrived, ending with `Died` and `Ended` when that is so."""
        while not self.ended and self.connection.poll(timeout):
            timeout = 0
            try:
                message = self.connection.recv()
            except (EOFError, OSError):
                status, ended = self._reap()
                signalled = signal.Signals(os.WTERMSIG(status)) if os.WIFSIGNALED(status) else None
                yield Died(_DEATHS.get(signalled, "abort") if signalled else "exit")
                yield ended
                return
            self.heard = time.monotonic()
            yield self._reap()[1] if message is None else message
        overdue = time.monotonic() - self.heard - self.limits.seconds
        if not self.ended and overdue > 0 and overdue > _seconds_without_a_core(self.pid):
            ended = self.kill()
            yield Died("hang")
            yield ended

    def kill(self) -> Ended:
        child = psutil.Process(self.pid)
        for process in (child, *child.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        return self._reap()[1]

    def _reap(self) -> tuple[int, Ended]:
        self.ended = True
        self.connection.close()
        _, status, usage = os.wait4(self.pid, 0)
        return status, Ended(usage.ru_utime + usage.ru_stime)


def run_child(work: Callable[[Send], None], limits: Limits, beat: Callable[[], None] = lambda: None) -> Iterator[Any]:
    """Every message of one child. `beat` is called while it is waited for."""
    child = Child(work, limits)
    try:
        while not child.ended:
            beat()
            yield from child.messages(timeout=0.5)
    finally:
        if not child.ended:
            child.kill()
