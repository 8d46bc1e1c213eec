"""The limits on a child, and what it leaves behind."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from making import wait_for

from shapefuzz.oracles.paths.compile import own_disk_cache
from shapefuzz.process.isolation import Child, Died, Limits, run_child
from shapefuzz.process.scripts import own_runner
from shapefuzz.process.warm_up import time_limit
from shapefuzz.strategies.errors import UsageError


def slow_program(seconds, *arguments):
    subprocess.run(["sh", "-c", f"sleep {seconds}; true", *map(str, arguments)], check=True)


@pytest.mark.parametrize(("seconds", "file", "first"), [(2.5, "kernel.cpp", "done"), (600, "notes.txt", Died("hang"))])
def test_waiting_for_a_compiler_is_no_hang_and_waiting_for_another_program_is(seconds, file, first):
    def work(send):
        slow_program(seconds, file)
        send("done")

    assert list(run_child(work, Limits(seconds=1.5)))[0] == first  # noqa: RUF015


def test_a_killed_child_leaves_no_temp_folder_and_no_half_of_a_header(tmp_path):
    header = tmp_path / "prefix.h.gch"

    def work(send):
        with own_disk_cache():
            send(os.environ["TORCHINDUCTOR_CACHE_DIR"])
            subprocess.run(["sh", "-c", 'echo half > "$2"; sleep 600; true', "g++", "-o", header], check=True)

    child = Child(work, Limits())
    (cache,) = wait_for(lambda: list(child.messages()))
    wait_for(header.exists)
    assert Path(cache).is_dir()
    child.kill()
    assert (Path(cache).exists(), Path(child.folder).exists(), header.exists()) == (False, False, False)


def test_a_case_that_raises_leaves_no_cache_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(KeyError), own_disk_cache():
        raise KeyError
    assert list(tmp_path.iterdir()) == []


def test_a_script_keeps_out_of_the_users_folders():
    script = (
        "import sys, tempfile\nfrom torch._inductor import codecache\n"
        "sys.exit(' '.join([tempfile.mkdtemp(), codecache.cache_dir(), codecache._HEADER_DIR]))"
    )
    made, *caches = own_runner().run(script, Limits()).errors.split()[-3:]
    assert not Path(made).exists()
    assert all("shapefuzz/inductor" in cache for cache in caches)


def test_a_warm_up_that_does_not_end_is_given_up():
    with pytest.raises(UsageError, match="time ran out"), time_limit(0.2):
        try:  # noqa: SIM105
            slow_program(600)
        except Exception:  # As torch does around its probes of the compiler.
            pass
        time.sleep(600)


def test_the_checks_import_without_what_only_posix_has():
    script = """
import os, signal, sys
os.environ["USERNAME"] = "user"  # As Windows has it.
import hypothesis, psutil, torch._dynamo, torch._inductor.cpu_vec_isa, torch.distributed.tensor
sys.modules.update(resource=None, fcntl=None, pwd=None, termios=None)
del os.fork, os.wait4, signal.SIGKILL, signal.SIGBUS, signal.SIGALRM
from shapefuzz import check, check_export, check_op, check_subclass
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
