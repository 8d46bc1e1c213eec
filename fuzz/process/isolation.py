"""Running a function in a forked process with a memory cap and a time limit between signs of life."""

import ctypes
import multiprocessing
import os
import re
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil
import torch

Send = Callable[[object], None]
_PR_SET_PDEATHSIG = 1
_DEATHS = {"SIGSEGV": "segfault", "SIGBUS": "segfault", "SIGKILL": "out of memory"}
# A compiler may go by any name. Inductor also starts a process to see whether a library that it has built loads.
_COMPILERS_FILE = re.compile(r"\.(cpp|hpp|h|so)\b")
# In all, between two signs of life.
_SECONDS_FOR_COMPILERS = 300
_SECONDS_BETWEEN_LOOKS = 0.5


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


def _confine(limits: Limits, parent: int, folder: str) -> None:
    import resource  # Windows lacks it, and the checks import this file.

    die_with_parent()
    if os.getppid() != parent:
        os._exit(1)
    tempfile.tempdir = os.environ["TMPDIR"] = folder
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


def _waits_for_a_compiler(pid: int) -> bool:
    with suppress(psutil.Error):
        started = psutil.Process(pid).children(recursive=True)
        return any(_COMPILERS_FILE.search(" ".join(process.cmdline())) for process in started)
    return False


def kill_all(processes: list[psutil.Process]) -> None:
    """A precompiled header that was being written goes too, since inductor would take it for a whole one."""
    for process in processes:
        with suppress(psutil.Error):
            command = process.cmdline()
            process.kill()
            for flag, file in pairwise(command):
                if flag == "-o" and file.endswith((".gch", ".pch")):
                    Path(file).unlink(missing_ok=True)


class Child:
    """`work(send)` in a fork. Whatever it sends comes out of `messages`, and counts as a sign of life.

    Its temp files go to a folder that is removed however it ends.
    """

    def __init__(self, work: Callable[[Send], None], limits: Limits) -> None:
        self.limits, self.ended = limits, False
        self.connection, writer = multiprocessing.Pipe(duplex=False)
        parent, self.folder = os.getpid(), tempfile.mkdtemp(prefix="shapefuzz-")
        sys.stdout.flush()
        self.pid = os.fork()
        if self.pid == 0:
            self._live(work, writer, parent)
        writer.close()
        self._hear()

    def _hear(self) -> None:
        self.heard = self.looked = time.monotonic()
        self.waited = 0.0

    def _hangs(self) -> bool:
        """The time that it waits for a compiler, or for a core, is not its own."""
        now = time.monotonic()
        if now - self.looked > _SECONDS_BETWEEN_LOOKS:
            if _waits_for_a_compiler(self.pid):
                self.waited = min(self.waited + now - self.looked, _SECONDS_FOR_COMPILERS)
            self.looked = now
        overdue = self.looked - self.heard - self.waited - self.limits.seconds
        return overdue > 0 and overdue > _seconds_without_a_core(self.pid)

    def _live(self, work: Callable[[Send], None], writer: Connection, parent: int) -> None:
        try:
            self.connection.close()
            _confine(self.limits, parent, self.folder)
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
                yield Died(_DEATHS.get(signalled.name, "abort") if signalled else "exit")
                yield ended
                return
            self._hear()
            yield self._reap()[1] if message is None else message
        if not self.ended and self._hangs():
            ended = self.kill()
            yield Died("hang")
            yield ended

    def kill(self) -> Ended:
        child = psutil.Process(self.pid)
        kill_all([child, *child.children(recursive=True)])
        return self._reap()[1]

    def _reap(self) -> tuple[int, Ended]:
        self.ended = True
        self.connection.close()
        _, status, usage = os.wait4(self.pid, 0)
        shutil.rmtree(self.folder, ignore_errors=True)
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
