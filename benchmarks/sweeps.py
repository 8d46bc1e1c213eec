"""What a sweep gets done, what generated code costs, and how many of the causes found upstream has since fixed.

`sweep` and `fixed` need SHAPEFUZZ_NEW_PYTHON, an interpreter with a later torch. For a folder that exists already:
python benchmarks/sweeps.py FOLDER
"""

import json
import os
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

from campaigns import campaign_folder
from hunting import SEED, in_forks

from shapefuzz.campaign.jobs import FuzzJob
from shapefuzz.campaign.messages import Ran
from shapefuzz.campaign.settings import Settings
from shapefuzz.process.isolation import Limits
from shapefuzz.process.scripts import ScriptRunner
from shapefuzz.strategies.cells.order import OP_BY_DTYPE, Cells
from shapefuzz.strategies.generate.ops.opinfo import LISTINGS, load_opinfo
from shapefuzz.strategies.generate.profiles import PROFILES, Scope

INDUCTOR_ONLY = Scope(("real", "inductor"))


def _pairs_with_a_verdict(folder):
    """Of OpInfo's pairs of op and dtype, each with its backward pass if it has one."""
    load_opinfo()
    listed = (listing for listing in LISTINGS.values() if listing.group == "opinfo")
    wanted = {(op.name, d, "backward" if d in op.backward_dtypes else "function") for op in listed for d in op.dtypes}
    query = "SELECT op, dtype, form, path, outcome, detail FROM cells WHERE inputs = 'usual' AND target IN (?, ?)"
    with closing(sqlite3.connect(folder / "campaign.sqlite")) as store:
        rows = [row for row in store.execute(query, ("traced", "inductor")) if row[:3] in wanted]
    for path in ("fake", "cached", "proxy", "inductor"):
        reasons = Counter(detail for *_, own, outcome, detail in rows if own == path and outcome == "no verdict")
        done = sum(row[3] == path for row in rows)
        print(f"{path}: {done} of {len(wanted)} pairs done, {done - reasons.total()} with a verdict; {dict(reasons)}")


def _fixed_causes(folder):
    """A cause counts if the script of each of its wrong results and crashes passes under the later torch."""
    findings = json.loads((folder / "summary.json").read_text())["findings"]
    severe = [finding for finding in findings if finding["severity"] in ("wrong", "crash")]
    passes = {}
    with closing(ScriptRunner(os.environ["SHAPEFUZZ_NEW_PYTHON"])) as runner:
        runner.expect_kernels()
        for finding in severe:
            if passes.get(finding["cause"], True):
                script = (folder / finding["reproducer"]).read_text()
                passes[finding["cause"]] = runner.run(script, Limits()).status == 0
    print(f"{sum(passes.values())} of {len(passes)} severe causes are fixed")


def figures(folder):
    summary = json.loads((folder / "summary.json").read_text())
    if "cells" in summary:
        print(summary["cells"], f"in a store of {(folder / 'campaign.sqlite').stat().st_size / 1e6:.0f} MB")
        _pairs_with_a_verdict(folder)
    _fixed_causes(folder)


def _campaign(command, time):
    load_opinfo()
    with campaign_folder() as out:
        options = f"--time {os.environ.get('SHAPEFUZZ_BENCHMARK_TIME', time)} --seed {SEED} --no-known".split()
        subprocess.run([sys.executable, "-m", "shapefuzz", command, "--out", out, *options], stdout=subprocess.DEVNULL)
        figures(out)


def sweep():
    _campaign("sweep", "30m")


def fixed():
    _campaign("run", "10m")


def _rate(job):
    """Programs a CPU minute, with drawing, judging and the C++ compiler."""
    messages, started = [], sum(os.times()[:4])
    job(messages.append)
    programs = PROFILES[job.source].programs if job.source in PROFILES else 1
    return 60 * programs * sum(isinstance(message, Ran) for message in messages) / (sum(os.times()[:4]) - started)


def inductor():
    load_opinfo()
    settings = Settings(Path(), SEED, scope=INDUCTOR_ONLY)
    cells = sorted(Cells(INDUCTOR_ONLY).in_order(False, [OP_BY_DTYPE], SEED), key=lambda cell: cell.number)[:80]
    jobs = [FuzzJob(settings, "compiled cells", tuple(cells), True)]
    jobs += [FuzzJob(settings, name, tuple(range(count)), True) for name, count in (("codegen", 24), ("kernels", 4))]
    for job, rate in in_forks(_rate, jobs):
        print(f"{job.source}: {rate:.0f} programs a CPU minute")


if __name__ == "__main__":
    figures(Path(sys.argv[1]))
