"""Real deaths: of cases, of workers, and of the coordinator."""

import json
import os
import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from types import SimpleNamespace

import psutil
import pytest
from making import start, summary, wait_for
from plugins import plugin

from shapefuzz.campaign import cluster as dask_pool
from shapefuzz.process.isolation import HarnessError
from shapefuzz.store.database import open_store
from shapefuzz.strategies.errors import UsageError


def alive(processes):
    def is_running(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    return list(filter(is_running, processes))


def kill_busy_children(process):
    for child in psutil.Process(process.pid).children():
        with suppress(psutil.NoSuchProcess):
            if child.cpu_times().user > 0.5:
                child.kill()


def first_announced(process):
    return next(line for line in process.stdout if line.startswith("new ")).split()[-1]


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("segfaults", "segfault in fake"),
        ("eager_aborts", "abort in eager itself"),
        ("hangs", "hang in fake"),
        ("hoards", "raises MemoryError"),
    ],
)
def test_a_death_is_a_confirmed_finding_and_the_run_goes_on(name, title, shapefuzz_cli, tmp_path):
    limit = ["--case-time", "1s"] if name == "hangs" else []
    ran = shapefuzz_cli("run", *plugin(tmp_path, name), "--cases", "3", "--seed", "1", *limit)
    found = summary(tmp_path / "shapefuzz-out")
    assert (ran.status, found["cases"], found["harness_errors"]) == (1, 3, 0), ran.out
    assert [(f["severity"], title in f["title"], f["steps"]) for f in found["findings"]] == [("crash", True, 1)]


def test_a_subclass_that_dies_while_it_is_built_is_a_finding(shapefuzz_cli, tmp_path):
    source = "import os, shapefuzz\ndef wrap(x): os.abort()\nshapefuzz.register_subclass('doomed', wrap)"
    (tmp_path / "doomed.py").write_text(source)
    arguments = "--plugin doomed.py --subclasses doomed --paths fake,cached --ops neg --cases 12 --seed 1"
    ran = shapefuzz_cli("run", *arguments.split())
    found = summary(tmp_path / "shapefuzz-out")
    assert found["harness_errors"] == 0, ran.out
    assert any("abort in eager itself" in finding["title"] for finding in found["findings"]), ran.out


@pytest.mark.slow
def test_a_failure_that_needs_earlier_cases_keeps_just_those(shapefuzz_cli, tmp_path):
    ran = shapefuzz_cli("run", *plugin(tmp_path, "remembers"), "--cases", "12", "--seed", "1")
    findings = summary(tmp_path / "shapefuzz-out")["findings"]
    cases = [json.loads((tmp_path / "shapefuzz-out" / finding["case"]).read_text()) for finding in findings]
    assert 1 in [len(case.get("history", [])) for case in cases], ran.out


@pytest.mark.slow
def test_a_killed_worker_fails_nothing_and_sigterm_writes_the_reports(tmp_path, shapefuzz_cli):
    arguments = "run --time 10m --seed 1 --ops neg --paths fake --oracles sources --subclasses none --workers 2"
    with start(tmp_path, *arguments.split()) as run:
        try:
            # A worker that dies between two cases leaves no finding, so it may take several.
            wait_for(lambda: kill_busy_children(run) or list(tmp_path.glob("shapefuzz-out/findings/flaky-*")))
            assert "in use by another run" in shapefuzz_cli("run").err
        finally:
            run.terminate()
        output = run.communicate()[0]
    found = summary(tmp_path / "shapefuzz-out")
    assert (run.returncode, found["findings"], found["harness_errors"]) == (143, [], 0), output
    assert "cut short by SIGTERM" in (tmp_path / "shapefuzz-out/summary.md").read_text()
    assert found["cases"] > 0


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow
def test_what_was_announced_outlives_the_coordinator(number, tmp_path, shapefuzz_cli):
    with start(tmp_path, "run", *plugin(tmp_path, "widens"), "--time", "10m") as run:
        try:
            announced = first_announced(run)
            workers = wait_for(lambda: psutil.Process(run.pid).children(recursive=True))
        finally:
            run.send_signal(number)
        run.communicate()
    assert run.returncode == (1 if number == signal.SIGINT else -number)
    wait_for(lambda: not alive(workers), seconds=20)
    assert (tmp_path / "shapefuzz-out/report.html").exists() == (number == signal.SIGINT)
    assert shapefuzz_cli("run", *plugin(tmp_path, "widens"), "--cases", "1").status == 1
    assert announced in [finding["id"] for finding in summary(tmp_path / "shapefuzz-out")["findings"]]


@pytest.mark.slow
def test_a_full_disk_loses_no_finding(tmp_path, shapefuzz_cli):
    with start(tmp_path, "run", *plugin(tmp_path, "widens"), "--time", "10m") as run:
        try:
            announced = first_announced(run)
            resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (1024, 1024))
            output = run.communicate(timeout=120)[0]
        finally:
            run.kill()
    assert (run.returncode, "Traceback" in output) == (2, False), output
    with open_store(tmp_path / "shapefuzz-out") as store:
        assert announced in store.findings()


def test_folders_that_are_not_ours_are_refused_and_left_alone(shapefuzz_cli, tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/summary.json").write_text("mine")
    ran = shapefuzz_cli("run", "--out", "theirs")
    assert (ran.status, "not a campaign's" in ran.err) == (2, True)
    assert [path.read_text() for path in (tmp_path / "theirs").iterdir()] == ["mine"]

    with open_store(tmp_path / "newer", write=True):
        pass
    with closing(sqlite3.connect(tmp_path / "newer/campaign.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 3")
    ran = shapefuzz_cli("run", "--out", "newer")
    assert (ran.status, "format 3, newer" in ran.err) == (2, True)


@pytest.fixture
def cluster(tmp_path):
    """Starts Dask workers, each with a preload script, on a scheduler at 127.0.0.1."""
    processes = []

    def launch(*arguments):
        command = [sys.executable, "-m", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", tmp_path / "scheduler.json"]
        processes.append(subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
        return processes[-1]

    def with_workers(*preloads):
        from distributed import Client

        launch("distributed.cli.dask_scheduler", "--port", "0")
        options = ("distributed.cli.dask_worker", "--no-nanny", "--nthreads", "1", "--preload")
        workers = [launch(*options, f"import torch\n{preload}") for preload in preloads]
        with Client(scheduler_file=tmp_path / "scheduler.json", timeout=120) as client:
            wait_for(lambda: len(client.nthreads()) == len(workers))
            return client.scheduler.address, workers

    yield with_workers
    for process in processes:
        process.kill()
        process.wait()


@pytest.mark.slow
def test_a_lost_dask_worker_loses_no_case(cluster, tmp_path):
    address, workers = cluster("", "")
    with start(
        tmp_path, "run", *plugin(tmp_path, "widens"), "--cases", "16", "--seed", "1", "--scheduler", address
    ) as run:
        # A grandchild is a batch under way.
        doomed = wait_for(lambda: len(found := psutil.Process(workers[0].pid).children(recursive=True)) > 1 and found)
        workers[0].kill()
        output = run.communicate()[0]
    found = summary(tmp_path / "shapefuzz-out")
    assert (run.returncode, found["cases"], found["harness_errors"]) == (1, 16, 0), output
    assert not alive(doomed)


def test_a_dask_worker_with_another_torch_is_refused(cluster, shapefuzz_cli):
    address, _ = cluster("torch.__version__ = '2.0.0'")
    ran = shapefuzz_cli("run", "--cases", "2", "--scheduler", address)
    assert (ran.status, "has torch 2.0.0" in ran.err) == (2, True), ran.err


def test_dask_gets_the_runs_hash_seed_and_its_failures_are_errors(monkeypatch):
    from distributed import LocalCluster

    def fail(job, releases, hash_seed):
        raise OSError(f"seed {hash_seed['PYTHONHASHSEED']}")

    monkeypatch.setenv("PYTHONHASHSEED", "7")
    monkeypatch.setattr(dask_pool, "_run_remotely", fail)
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "processes": False}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **options) as local,
        closing(dask_pool.DaskPool(local.scheduler_address)) as pool,
    ):
        pool.submit("job")
        assert wait_for(lambda: list(pool.poll(0.1))) == [("job", HarnessError("a job failed on the cluster: seed 7"))]
        local.scale(0)
        monkeypatch.setattr(dask_pool, "_SECONDS_WITHOUT_WORKERS", 0)
        with pytest.raises(UsageError, match="no worker"):
            wait_for(lambda: list(pool.poll(0.1)), seconds=30)


def test_a_dask_job_runs_under_the_runs_hash_seed(monkeypatch):
    monkeypatch.setattr(dask_pool, "_THREAD", SimpleNamespace())
    monkeypatch.setattr(dask_pool, "_messages_of", os.getenv)
    assert dask_pool._run_remotely("PYTHONHASHSEED", dask_pool._releases(), {"PYTHONHASHSEED": "7"}) == ["7"]
    dask_pool._THREAD.helper.close()


@pytest.mark.parametrize("length", ["--time=3s", "--cases=2"])
def test_a_cluster_without_workers_is_no_pass(length, cluster, shapefuzz_cli, tmp_path):
    (tmp_path / "impatient.py").write_text("import shapefuzz.campaign.cluster as c\nc._SECONDS_WITHOUT_WORKERS = 1")
    ran = shapefuzz_cli("run", length, "--scheduler", cluster()[0], "--plugin", "impatient.py")
    assert (ran.status, summary(tmp_path / "shapefuzz-out")["cases"]) == (2, 0), ran.out


def test_sigterm_before_the_first_case_is_no_pass(tmp_path):
    # An empty cache keeps the run waiting for OpInfo's ops.
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache")}
    with start(tmp_path, "run", "--cases", "500", env=environment) as run:
        wait_for(lambda: any(".dump" in " ".join(p.cmdline()) for p in alive(psutil.Process(run.pid).children())))
        run.terminate()
        output = run.communicate()[0]
    assert (run.returncode, summary(tmp_path / "shapefuzz-out")["cases"]) == (143, 0), output
