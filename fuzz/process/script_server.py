"""Runs each script that it is told of in a new process that has imported torch and done nothing else.

Run as a file, by any Python that has torch; it never imports shapefuzz. Its argument is a folder for inductor's cache.
The first line of input is JSON: for some files of torch, the text to read in their place.
Each further line is a limit in seconds, one in megabytes, and a folder with `repro.py`, to which go `errors` and then
`status`. A script whose folder is removed is stopped. At an empty line, it has inductor probe the CPU.
"""

import ctypes
import gc
import importlib
import importlib.machinery
import json
import linecache
import os
import resource
import runpy
import signal
import sys
import tempfile
import traceback
from contextlib import suppress
from types import CodeType

# What torch imports on first use, which takes most scripts longer than all else that they do.
_IMPORTED_LATE = (
    "sympy.physics.units", "torch._functorch.aot_autograd", "torch._dynamo.backends.debugging", "torch.export._trace",
    "torch._inductor.compile_fx", "torch._inductor.lowering", "torch._inductor.pattern_matcher",
    "torch.distributed.tensor",
)  # fmt: skip


def _read_in_place_of_files(sources: dict[str, str]) -> None:
    loader = importlib.machinery.SourceFileLoader
    from_disk = loader.get_code

    def get_code(self: importlib.machinery.SourceFileLoader, fullname: str) -> CodeType | None:
        if (text := sources.get(os.path.realpath(self.path))) is None:
            return from_disk(self, fullname)
        # With no time of change, linecache never looks at the file.
        linecache.cache[self.path] = len(text), None, text.splitlines(keepends=True), self.path
        return compile(text, self.path, "exec", dont_inherit=True)

    loader.get_code = get_code  # type: ignore[method-assign,assignment]


def _fork() -> int:
    pid = os.fork()
    if pid == 0 and sys.platform == "linux":
        ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # Die with the parent.
    return pid


def _run(folder: str) -> int:
    """The exit status that `python repro.py` would have."""
    os.dup2(os.open(f"{folder}/errors", os.O_WRONLY | os.O_CREAT), 2)
    torch.set_num_threads(1)
    tempfile.tempdir = os.environ["TMPDIR"] = folder
    torch.compiler.config.cache_key_tag = folder  # The key of a graph knows nothing of a plugin that patches torch.
    sys.argv[1:] = []
    try:
        runpy.run_path(f"{folder}/repro.py", run_name="__main__")
    except SystemExit as stop:
        if not isinstance(stop.code, str):
            return int(stop.code or 0)
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def _cap_memory(megabytes: int) -> None:
    with suppress(OSError, ValueError), open("/proc/self/statm") as file:  # No /proc, or a lower cap is in force.
        cap = int(file.read().split()[0]) * resource.getpagesize() + (megabytes << 20)
        resource.setrlimit(resource.RLIMIT_AS, (cap, resource.getrlimit(resource.RLIMIT_AS)[1]))


def _watch(seconds: int, megabytes: int, folder: str) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if (pid := _fork()) == 0:
        os.setpgid(0, 0)
        signal.alarm(seconds)
        _cap_memory(megabytes)
        status = _run(folder)
        sys.stderr.flush()
        os._exit(status)

    def stop_if_abandoned(*_: object) -> None:
        if not os.path.isdir(folder):
            os.killpg(pid, signal.SIGKILL)

    signal.signal(signal.SIGALRM, stop_if_abandoned)
    signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
    _, status, usage = os.wait4(pid, 0)
    signal.setitimer(signal.ITIMER_REAL, 0)
    with suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)  # Whatever the script has started.
    with open(f"{folder}/partial", "w") as file:
        file.write(f"{os.waitstatus_to_exitcode(status)} {usage.ru_utime + usage.ru_stime} {torch.__version__}")
    os.rename(f"{folder}/partial", f"{folder}/status")


def _probe_cpu() -> None:
    from torch._inductor.cpu_vec_isa import valid_vec_isa_list

    ignored = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # The probes' exit statuses count.
    with suppress(Exception):
        valid_vec_isa_list()
    signal.signal(signal.SIGCHLD, ignored)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    # Inductor settles where its headers go as it is imported: under the temp folder, whatever its cache is.
    tempfile.tempdir = os.environ["TORCHINDUCTOR_CACHE_DIR"] = sys.argv[1]
    os.makedirs(sys.argv[1], exist_ok=True)

    if earlier := json.loads(sys.stdin.readline()):
        _read_in_place_of_files({os.path.realpath(path): text for path, text in earlier.items()})

    import torch
    import torch._dynamo
    import torch._inductor.codecache

    for module in _IMPORTED_LATE:
        with suppress(ImportError):
            importlib.import_module(module)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        if not line.strip():
            _probe_cpu()
            continue
        time_limit, memory_limit, path = line.rstrip("\n").split(" ", 2)
        if _fork() == 0:
            try:
                _watch(int(time_limit), int(memory_limit), path)
            finally:
                os._exit(0)
