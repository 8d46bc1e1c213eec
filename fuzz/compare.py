"""Running findings under several interpreters. They need torch only, since what runs is the reproducers."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from shapefuzz.reports.report import Report
from shapefuzz.reports.reproducer import DEATHS
from shapefuzz.strategies.errors import UsageError

# Imports torch once and forks for each script, which saves seconds on every one.
_RUNNER = """
import json, os, runpy, signal, sys, traceback
import torch, torch._dynamo
torch.set_num_threads(1)
results = []
for script in sys.argv[2:]:
    if not (pid := os.fork()):
        log = os.open(script + ".log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        os.dup2(log, 1), os.dup2(log, 2), signal.alarm(300)
        status = 0
        try:
            runpy.run_path(script, run_name="__main__")
        except SystemExit as stop:
            status = int(bool(stop.code))
            print(stop.code, file=sys.stderr, flush=True)
        except BaseException:
            status = 2
        os._exit(status)
    results.append(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
with open(sys.argv[1], "w") as file:
    json.dump([torch.__version__, results], file)
"""


def run_under(python: str, reports: Sequence[Report]) -> tuple[str, list[str]]:
    """The interpreter's torch release, and for each report: fails, passes, or error."""
    with tempfile.TemporaryDirectory() as folder:
        scripts = [Path(folder, f"repro_{number}.py") for number in range(len(reports))]
        for script, report in zip(scripts, reports, strict=True):
            script.write_text(report.script, encoding="utf-8")
        answer = Path(folder, "answer.json")
        try:
            done = subprocess.run(
                [python, "-c", _RUNNER, answer, *scripts], capture_output=True, text=True, check=False
            )
        except OSError as error:
            raise UsageError(f"--python {python}: {error.strerror}") from None
        if not answer.exists():
            raise UsageError(
                f"--python {python}: {''.join(done.stderr.strip().splitlines()[-1:]) or 'it is not Python'}"
            )
        release, statuses = json.loads(answer.read_text())
    return release, [_outcome(report, status) for report, status in zip(reports, statuses, strict=True)]


def _outcome(report: Report, status: int) -> str:
    if status == 0:
        return "passes"
    return "fails" if status == 1 or (status < 0 and report.aspect in DEATHS) else "error"


def change(outcomes: Sequence[str]) -> str:
    """From the first interpreter to the last."""
    changes = {("passes", "fails"): "new", ("fails", "passes"): "fixed", ("fails", "fails"): "still there"}
    return "unknown" if "error" in (outcomes[0], outcomes[-1]) else changes.get((outcomes[0], outcomes[-1]), "absent")
