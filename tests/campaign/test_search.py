"""Coverage, and the order in which ops and findings get their turns."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from making import a_report, case_json, start, summary, tensor

from shapefuzz.campaign.coverage import branch_table
from shapefuzz.campaign.settings import Settings
from shapefuzz.campaign.triaging.queue import TriageQueue
from shapefuzz.oracles.failure import RaiseSite
from shapefuzz.oracles.finding import Severity
from shapefuzz.oracles.signature import Signature
from shapefuzz.reports.results import Entry
from shapefuzz.store.database import open_store
from shapefuzz.strategies.generate.profiles import Scope
from shapefuzz.triage.unreduced import UnreducedFinding

WORK = """
from torch.utils._sympy.functions import FloorDiv
import sympy
FloorDiv(sympy.Symbol("n", integer=True) * 6, 3)
"""
FILE = "utils/_sympy/functions.py"


@pytest.mark.slow
def test_the_figure_is_the_one_that_coverage_py_gives(tmp_path):
    def python(*arguments):
        return subprocess.run([sys.executable, *arguments], cwd=tmp_path, check=True, capture_output=True).stdout

    (tmp_path / "work.py").write_text(WORK)
    python("-m", "coverage", "run", "--branch", f"--include={Path(torch.__file__).parent / FILE}", "work.py")
    theirs = json.loads(python("-m", "coverage", "json", "-q", "-o", "-"))["totals"]
    traced = "from shapefuzz.campaign.coverage import Tracer\n"
    traced += "t = Tracer()\nwith t.on():\n import work\nprint(*t.take()[0], sep=';')"
    ours = branch_table(python("-c", traced).decode().strip().split(";"))[FILE]
    assert ours == (theirs["covered_branches"], theirs["num_branches"])
    assert 0 < ours[0] < ours[1]


def test_a_run_reports_coverage(tmp_path):
    with start(tmp_path, *"run --coverage --cases 4 --seed 1 --ops view --paths fake --subclasses none".split()) as run:
        output = run.communicate()[0]
    coverage = summary(tmp_path / "shapefuzz-out")["coverage"]
    assert 0.1 < coverage["covered_branches"] / coverage["branches"] < 0.6, output
    assert "fx/experimental/symbolic_shapes.py" in (tmp_path / "shapefuzz-out/report.html").read_text()


def test_a_finding_waits_for_a_run_that_can_show_it(tmp_path):
    signature = Signature("metadata", "proxy", "size", Severity.WRONG, "t", None, "")
    unreduced = UnreducedFinding(signature, case_json([tensor("x0", 2)], "v0 = x0.t()"))
    with open_store(tmp_path, write=True) as store:
        store.put_unreduced("key", "2.13.0", unreduced)
        narrower = ({"scope": Scope(paths=("fake",))}, {"oracles": ("cache",)}, {})
        taken = [TriageQueue(store, "2.13.0", Settings(tmp_path, 0, **limits)).take(True, ()) for limits in narrower]
    assert taken == [None, None, replace(unreduced, is_from_earlier_run=True)]


def test_a_flood_of_one_failure_leaves_room_for_another(tmp_path):
    data = case_json([tensor("x0", 2)], "v0 = x0.t()")
    flood = [Signature("metadata", "fake", "size", Severity.WRONG, "t", None, "", (f"trait {n}",)) for n in range(30)]
    other = Signature("errors", "fake", "error", Severity.CRASH, "t", None, "")
    with open_store(tmp_path, write=True) as store:
        queue, order = TriageQueue(store, "2.13.0", Settings(tmp_path, 0)), []
        for signature in (*flood, other):
            queue.add(UnreducedFinding(signature, data))
        while unreduced := queue.take(True, ()):
            order.append(unreduced.signature)
            queue.done(unreduced, "id")
        assert (order.index(other), len(order), store.unreduced()) == (1, 31, {})


@pytest.mark.parametrize(
    ("severity", "status", "left"),
    [
        (Severity.CRASH, "new", 0),
        (Severity.CRASH, "flaky", 0),
        (Severity.CRASH, "accepted", 3),
        (Severity.COSMETIC, "new", 0),
    ],
)
def test_a_cause_is_reduced_three_times_unless_another_could_pass_by_it(severity, status, left, tmp_path):
    data, site = case_json([tensor("x0", 2)], "v0 = x0.t()"), RaiseSite("KeyError", "lookup")
    entry = Entry(a_report(severity=severity, root_cause="one"), status)
    with open_store(tmp_path, write=True) as store:
        queue, reductions = TriageQueue(store, "2.13.0", Settings(tmp_path, 0)), 0
        for op in "abcdef":
            queue.add(UnreducedFinding(Signature("errors", "fake", "error", severity, op, site, ""), data))
        while unreduced := queue.take(severity == Severity.CRASH, ()):
            queue.done(unreduced, entry.report.id)
            queue.note_reduced(unreduced, entry)
            reductions += 1
        assert (reductions, queue.severe()) == (3 + left, [])
        assert len(store.unreduced()) == 3 - left
