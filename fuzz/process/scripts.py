"""Running reproducers. Importing torch costs ten times what most of them do, so `script_server` does that once."""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from shapefuzz.process.canary import require_disk_space
from shapefuzz.process.folders import compiler_cache
from shapefuzz.process.helper import hide_gpus
from shapefuzz.process.isolation import Limits, die_with_parent
from shapefuzz.strategies.errors import UsageError

_SERVER = Path(__file__).with_name("script_server.py")
_SECONDS_TO_START = 120


@dataclass(frozen=True)
class ScriptRun:
    status: int
    errors: str
    torch: str


class Interpreter(NamedTuple):
    """`sources` holds the path and the text of each file of torch that it is to read in place of what is on disk."""

    python: str = sys.executable
    sources: tuple[tuple[str, str], ...] = ()


class ScriptRunner:
    """Forks of the process that made it may use it too, at the same time. `cpu_seconds` counts each one's scripts."""

    def __init__(self, python: str, sources: tuple[tuple[str, str], ...] = ()) -> None:
        self.python, self.cpu_seconds = python, 0.0
        hide_gpus()
        # -P keeps the server's own folder, which is shapefuzz's, off the import path.
        command = [python, "-P", str(_SERVER), str(compiler_cache())]
        try:
            self.server = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                preexec_fn=die_with_parent,
            )  # fmt: skip
        except OSError as error:
            raise UsageError(f"{python}: {error.strerror}") from None
        assert self.server.stdin
        with suppress(BrokenPipeError):
            self.server.stdin.write(f"{json.dumps(dict(sources))}\n".encode())
            self.server.stdin.flush()

    @property
    def stopped(self) -> bool:
        """Read off the pipe, since a fork cannot wait for its parent's child."""
        assert self.server.stdin
        closed = select.poll()
        closed.register(self.server.stdin, select.POLLERR)
        return bool(closed.poll(0))

    def run(self, script: str, limits: Limits, beat: Callable[[], None] = lambda: None) -> ScriptRun:
        assert self.server.stdin
        require_disk_space()
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            Path(folder, "repro.py").write_text(script, encoding="utf-8")
            with suppress(BrokenPipeError):
                os.write(
                    self.server.stdin.fileno(), f"{int(limits.seconds) + 1} {limits.megabytes} {folder}\n".encode()
                )
            deadline = time.monotonic() + limits.seconds + _SECONDS_TO_START
            while not Path(folder, "status").exists():
                if time.monotonic() > deadline:
                    return ScriptRun(-signal.SIGKILL, "Timeout: the process that watched the script is gone", "")
                if self.stopped:
                    require_disk_space()
                    raise UsageError(f"{self.python} stopped; it has to be Python 3.11 or newer, with torch")
                beat()
                time.sleep(0.05)
            status, cpu, release = Path(folder, "status").read_text().split()
            self.cpu_seconds += float(cpu)
            return ScriptRun(int(status), Path(folder, "errors").read_text(errors="replace"), release)

    def expect_kernels(self) -> None:
        """Has the server probe the CPU, which would take each script that generates code several seconds."""
        assert self.server.stdin
        with suppress(BrokenPipeError):
            os.write(self.server.stdin.fileno(), b"\n")

    def close(self) -> None:
        self.server.kill()
        self.server.communicate()


_shared: dict[Interpreter, ScriptRunner] = {}


def runner_for(interpreter: Interpreter) -> ScriptRunner:
    """Started afresh if it was killed. Call it before forking workers, so that they share it."""
    if interpreter not in _shared or _shared[interpreter].stopped:
        _shared[interpreter] = ScriptRunner(*interpreter)
    return _shared[interpreter]


def own_runner() -> ScriptRunner:
    return runner_for(Interpreter())
