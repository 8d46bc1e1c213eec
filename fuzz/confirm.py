"""Confirming a finding: its script has to fail as stated, under plain Python in a fresh process."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from shapefuzz.isolation import Limits, die_with_parent
from shapefuzz.reports.catalogue import known_bug
from shapefuzz.reports.report import Report, report_of
from shapefuzz.reports.reproducer import DEATHS, reproducer
from shapefuzz.triage import Reduction


def run_script(script: str, seconds: float, beat: Callable[[], None] = lambda: None) -> tuple[int, str]:
    """The exit status and error output of the script under plain Python, in a fresh process."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+", errors="replace") as errors:
        Path(folder, "repro.py").write_text(script, encoding="utf-8")
        command = [sys.executable, str(Path(folder, "repro.py"))]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors, preexec_fn=die_with_parent) as process:
            for _ in range(int(seconds) + 1):
                beat()
                try:
                    process.wait(timeout=1)
                    break
                except subprocess.TimeoutExpired:
                    continue
            process.kill()
        errors.seek(0)
        return process.returncode, errors.read()


def fails_as_stated(report: Report, status: int, errors: str) -> bool:
    if report.aspect in DEATHS:
        return "Timeout" in errors if report.aspect == "hang" else status != 0 and "Timeout" not in errors
    stated = f"{report.aspect}: expected "
    if report.aspect.endswith("values"):
        return status == 1 and stated in errors
    same_cause = not report.cause or report.cause.partition(" ")[0] in errors
    return status == 1 and same_cause and stated in errors and f", actual {report.actual}\n" in errors


def _naming(case: dict[str, Any], known: str) -> dict[str, Any]:
    return {**case, "finding": {**case["finding"], "known": known}}


def finish(
    reduction: Reduction, limits: Limits, use_catalogue: bool, confirmed: frozenset[str] = frozenset()
) -> Report:
    """Reduce, look the finding up in the catalogue, write its script, and run that."""
    reduction.run()
    report = report_of(reduction.case, reduction.finding)
    if use_catalogue and (bug := known_bug(report, torch.__version__)):
        report = replace(report, id=bug.key, known=bug.key, case=_naming(report.case, bug.key))
    if report.id in confirmed:
        return report
    seconds = limits.seconds
    script = reproducer(reduction.case, reduction.finding, report.title, reduction.examine.plugins, seconds)
    report = replace(reduction.explained(report), script=script)
    status, errors = run_script(report.script, seconds + 60, reduction.examine.beat)
    if fails_as_stated(report, status, errors):
        return replace(report, state="confirmed")
    ending = "".join(errors.strip().splitlines()[-1:])
    return replace(report, detail=f"In a fresh process the script exits with {status}. {ending}\n{report.detail}")
