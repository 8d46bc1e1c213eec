"""Aimed runs: at functions that upstream has fixed since, and from scripts whose fix is not complete.

`fixes` needs SHAPEFUZZ_NEW_PYTHON, an interpreter with torch 2.16.0. `capture` needs SHAPEFUZZ_SCRIPTS, a folder of
scripts that each exit with 1 while their bug is there.
"""

import csv
import os
import tempfile
import time
from pathlib import Path

from hunting import SEED, in_forks

from shapefuzz.campaign.coordinator import Campaign
from shapefuzz.campaign.pools import LocalPool
from shapefuzz.capture.origins import origins_of
from shapefuzz.cli.campaigns import settings_of
from shapefuzz.cli.main import run
from shapefuzz.process.executor import Executor
from shapefuzz.process.isolation import Limits
from shapefuzz.process.scripts import Interpreter, runner_for
from shapefuzz.reports.aims import Start
from shapefuzz.reports.results import Found
from shapefuzz.store.database import open_store

FIXES = Path(__file__).parent / "fixes"
LATER = Interpreter(os.environ.get("SHAPEFUZZ_NEW_PYTHON", ""))
ROOT = Path(__file__).parents[1]


def _first_finding(arguments, is_wanted, plugins=()):
    """A default run of one minute, which stops at the first wanted finding. Returns that, its time, and the results."""
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder), write=True) as store:
        given = run.make_context("run", [*arguments, "--seed", str(SEED), "--out", folder]).params
        found = []

        def listen(event):
            if isinstance(event, Found) and event.entry.report.severity != "cosmetic" and is_wanted(event.entry):
                found.append((event.entry.report, time.monotonic() - started))
                campaign.stop()

        campaign = Campaign(settings_of(given, 60, plugins, sweeps=False), store, {}, [listen])
        started = time.monotonic()
        results = campaign.run(LocalPool(given["workers"]), started)
    return *(found[0] if found else (None, None)), results


def _aimed_at(target):
    def is_fixed(entry):
        return not entry.is_elsewhere and runner_for(LATER).run(entry.report.script, Limits()).status == 0

    report, seconds, results = _first_finding(["--around", target], is_fixed)
    tested = f"{results.aimed_at.cases} of {results.total('cases')} cases tested it"
    return tested, seconds, report and f"{report.title}: {report.case['steps']}"


def fixes():
    """A finding counts if its reduced case runs the function, and its script passes on the later torch."""
    with (FIXES / "index.tsv").open() as file:
        targets = {row["name"]: row["target"] for row in csv.DictReader(file, delimiter="\t")}
    chosen = os.environ.get("SHAPEFUZZ_BENCHMARK_FIXES", "").split() or targets
    found = 0
    runner_for(LATER).expect_kernels()
    for name, (tested, seconds, finding) in in_forks(lambda name: _aimed_at(targets[name]), chosen, at_once=1):
        found += bool(finding) and seconds <= 60
        print(f"{name}: {tested}; {f'{seconds:.0f} s, {finding}' if finding else 'MISSED'}", flush=True)
    print(f"{found} of {len(chosen)} found within a minute")


def capture():
    scripts = sorted(Path(os.environ["SHAPEFUZZ_SCRIPTS"]).glob("*.py"))
    shown = 0
    for script, origins in in_forks(lambda path: list(origins_of([path], Executor(limits=Limits()))), scripts):
        shown += any(origin.start.outcome == Start.FAILS for origin in origins)
        print(script.name, origins[-1].start.outcome, origins[-1].start.reason[:120], flush=True)
    print(f"{shown} of {len(scripts)} scripts give a case that fails")


def _with_partial_fix(trial):
    op, fixed = trial
    with tempfile.TemporaryDirectory() as folder:
        fault = (ROOT / "tests/support/partial_fix.py").read_text().replace("aten.add", f"aten.{op}")
        Path(folder, "fault.py").write_text(fault.replace('"float32"', repr(fixed)))
        dtype = "float32" if fixed == "Tensor" else fixed
        Path(folder, "report.py").write_text(
            f"import torch\nx = torch.tensor([3, 5], dtype=torch.{dtype})\n"
            f"f = lambda x, y: torch.{op}(x, y)\n"
            "assert torch.equal(torch.compile(f, backend='aot_eager')(x, x + 1), f(x, x + 1))\n"
        )
        plugins = (f"{folder}/fault.py",)
        arguments = ["--from", f"{folder}/report.py", "--workers", "1"]
        _, seconds, results = _first_finding(arguments, lambda entry: "fault.py" in entry.report.at_fault, plugins)
    return results.starts[0].outcome, seconds


def partial_fixes():
    """A traced op is wrong, but for the dtype or the overload that the script uses."""
    trials = [(op, fixed) for op in ("add", "mul") for fixed in ("float32", "int64", "float16", "uint8", "Tensor")]
    exposed = 0
    for trial, (outcome, seconds) in in_forks(_with_partial_fix, trials):
        exposed += outcome == Start.AGREES and seconds is not None and seconds <= 60
        print(trial, outcome, seconds, flush=True)
    print(f"{exposed} of {len(trials)} are exposed within a minute")
