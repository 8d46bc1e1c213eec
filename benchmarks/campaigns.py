"""Figures that take whole campaigns. Their folders stay in SHAPEFUZZ_BENCHMARK_OUT, if that is set."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil
from making import a_report

from shapefuzz.reports.formats.files import write_reports
from shapefuzz.store.database import Stored, now, open_store
from shapefuzz.store.status import results_of
from shapefuzz.strategies.case.syntax import op_name
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo, read_cache


@contextmanager
def campaign_folder():
    kept = os.environ.get("SHAPEFUZZ_BENCHMARK_OUT")
    with tempfile.TemporaryDirectory(dir=kept) as folder:
        yield Path(tempfile.mkdtemp(dir=kept) if kept else folder)


def run(arguments, python=sys.executable):
    """The summary of a campaign, with the most megabytes that one of its processes held."""
    load_opinfo()
    with campaign_folder() as out:
        command = [python, "-m", "shapefuzz", "run", "--out", out, *arguments.split()]
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
            peak = 0
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak = max(peak, *(member.memory_info().rss for member in (process, *process.children())))
                time.sleep(0.25)
        summary = json.loads((out / "summary.json").read_text())
        scripts = {path.parent.name: path.read_text() for path in out.glob("findings/*/public.py")}
        return summary | {"megabytes": peak >> 20, "status": process.returncode, "public_scripts": scripts}


def covered(summary):
    return summary["coverage"]["covered_branches"] / summary["coverage"]["branches"]


def scaling():
    load_opinfo()
    started = time.monotonic()
    run("--cases 1 --seed 1 --oracles sources")
    print(f"start, first case and reports: {time.monotonic() - started:.1f} s")
    one, two = (run(f"--time 90s --seed 1 --workers {workers}") for workers in (1, 2))
    print(
        f"cases in 90 s: {one['cases']} on one worker, {two['cases']} on two: {two['cases'] / one['cases']:.2f} times"
    )
    print(f"largest process: {max(one['megabytes'], two['megabytes'])} MB")


def reach():
    summary = run("--time 10m --workers 2 --coverage --paths fake,cached,proxy")
    names = [name for name, samples in read_cache().items() if op_name(samples[0].code) in summary["ops"]]
    print(
        f"seed {summary['seed']}: {len(names)} OpInfo names compared with a symbolic input, {len(summary['ops'])} ops"
    )
    print(f"{covered(summary):.1%} of branches, {summary['cases']} cases, {summary['harness_errors']} harness errors")


def report():
    finding = a_report(script="import torch\n" * 80)
    with tempfile.TemporaryDirectory() as folder:
        with open_store(Path(folder), write=True) as store:
            for number in range(100_000):
                store.add_case(number)
            for number in range(1000):
                store.put_finding(Stored(replace(finding, id=f"f{number}", op=f"op{number % 200}"), now(), now(), "2"))
            store.add_counts({("op by path", f"op{number}", "fake"): 500 for number in range(500)})
        started = time.monotonic()
        with open_store(Path(folder)) as store:
            write_reports(results_of(store))
        print(f"reports of 1,000 findings and 100,000 cases: {time.monotonic() - started:.1f} s")
