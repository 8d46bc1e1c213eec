"""A sweep from the command line, with faults that are planted in one op."""

import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from making import start, summary, wait_for
from sweeping import outcomes_of_job
from torch._inductor.cpu_vec_isa import pick_vec_isa

from shapefuzz.strategies.availability import has_compiler

NEG = "sweep --ops neg --dtypes float32,int8 --paths fake --subclasses none --oracles metadata --seed 1".split()
WRONG_FOR_INT8 = """
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

dispatch = FakeTensorMode.dispatch


def planted(self, func, types, args=(), kwargs=None):
    out = dispatch(self, func, types, args, kwargs)
    is_met = func is torch.ops.aten.neg.default and out.dtype == torch.int8
    return dispatch(self, torch.ops.aten._to_copy.default, types, (out,), {"dtype": torch.int16}) if is_met else out


FakeTensorMode.dispatch = planted
"""
WRONG_KERNELS = """
from torch._inductor.codegen.cpp import CppVecOverrides

CppVecOverrides.ceil = staticmethod(lambda x: f"{x}.floor()")
CppVecOverrides.trunc = staticmethod(lambda x: f"{x}.no_such_method()")
"""
DIES_AT_EDGES = """
import os
import torch

real = torch.neg
torch.neg = lambda x, **options: os.abort() if x.dtype == torch.int8 else real(x, **options)
"""


def outcomes(folder, columns="dtype, outcome"):
    with closing(sqlite3.connect(folder / "shapefuzz-out/campaign.sqlite", timeout=30)) as connection:
        return connection.execute(f"SELECT {columns} FROM cells").fetchall()


def test_a_sweep_runs_each_cell_once_and_goes_on_where_it_stopped(shapefuzz_cli, tmp_path):
    assert shapefuzz_cli(*NEG, "--cases", "5").status == 0
    assert summary(tmp_path / "shapefuzz-out")["cells"]["done"] == 5
    assert [shapefuzz_cli(*NEG).status for _ in range(2)] == [0, 0]
    found = summary(tmp_path / "shapefuzz-out")
    assert found["cells"]["done"] == found["cells"]["total"] == len(outcomes(tmp_path)) > 30
    assert found["kinds"]["core cells"]["cases"] <= found["cells"]["total"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_a_changed_torch_is_swept_again_and_the_matrix_leads_to_its_finding(shapefuzz_cli, tmp_path):
    (tmp_path / "fault.py").write_text("")
    assert shapefuzz_cli(*NEG, "--plugin", "fault.py").status == 0
    (tmp_path / "fault.py").write_text(WRONG_FOR_INT8)
    assert shapefuzz_cli(*NEG, "--plugin", "fault.py").status == 1
    assert {dtype for dtype, outcome in outcomes(tmp_path) if outcome == "wrong"} == {"int8"}

    def rows(filters):
        flags = "--headless --disable-gpu --no-first-run --disable-background-networking --dump-dom".split()
        flags += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={tmp_path / 'profile'}"]
        command = ["chromium", *flags, f"{(tmp_path / 'shapefuzz-out/report.html').as_uri()}#{filters}"]
        dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
        return re.search(r'<table id="matrix">.*?<tbody>(.*?)</tbody>', dom, re.DOTALL)[1]

    ids = {finding["id"] for finding in summary(tmp_path / "shapefuzz-out")["findings"]}
    assert re.search(r'class="differs"[^>]*><a href="#([^"]+)"', rows("cell-dtype=int8"))[1] in ids
    assert re.findall(r'class="([\w-]+)"', rows("cell-op=ne&cell-dtype=float32")) == ["agrees"]


@pytest.mark.skipif(not has_compiler(), reason="needs a C++ compiler")
def test_a_wrong_kernel_and_one_that_does_not_compile_cost_the_other_cells_of_their_file_nothing(in_fork, tmp_path):
    if not pick_vec_isa():
        pytest.skip("inductor generates no vector code here")
    (tmp_path / "fault.py").write_text(WRONG_KERNELS)
    found, builds = in_fork(outcomes_of_job, ["floor", "ceil", "trunc", "sin", "cos"], str(tmp_path / "fault.py"))
    assert found == {"floor": None, "ceil": "values", "trunc": "error", "sin": None, "cos": None}
    assert builds == 3  # The shared file, that again without one kernel, and that kernel alone.


def test_a_cell_that_kills_eager_loses_no_other(shapefuzz_cli, tmp_path):
    (tmp_path / "fault.py").write_text(DIES_AT_EDGES)
    assert shapefuzz_cli(*NEG, "--plugin", "fault.py", "--cases", "12").status == 0
    found = outcomes(tmp_path, "dtype, form, detail")
    assert (len(found), ("int8", "function", "eager dies or hangs") in found) == (12, True)
    assert {detail for dtype, _, detail in found if dtype == "float32"} == {""}


def test_what_was_done_outlives_kill_9(shapefuzz_cli, tmp_path):
    wide = "sweep --ops a* --paths fake --subclasses none --oracles metadata --seed 1".split()

    def stored():
        try:
            return outcomes(tmp_path)
        except sqlite3.OperationalError:
            return []

    with start(tmp_path, *wide) as process:
        wait_for(stored)
        process.kill()
    before = len(stored())
    shapefuzz_cli(*wide, "--cases", "3", "--fail-on", "wrong")
    assert summary(tmp_path / "shapefuzz-out")["cells"]["done"] == before + 3


def test_merged_shards_add_up(shapefuzz_cli, tmp_path):
    for shard in "12":
        shapefuzz_cli(*NEG, "--shard", f"{shard}/2", "--out", shard)
    shapefuzz_cli("merge", "1", "2", "--out", "shapefuzz-out")
    cells = summary(tmp_path / "shapefuzz-out")["cells"]
    assert cells["total"] == cells["done"] == len(outcomes(tmp_path)) > summary(tmp_path / "1")["cells"]["total"]


@pytest.mark.parametrize(
    ("options", "message"),
    [("--dtypes flaot16", "did you mean 'float16'"), ("--ops bitwise_not --dtypes float32", "nothing to run")],
)
def test_a_sweep_of_nothing_is_refused(shapefuzz_cli, options, message):
    ran = shapefuzz_cli("sweep", *options.split())
    assert (ran.status, message in ran.err) == (2, True)


def test_a_sweep_that_is_repeated_is_as_incomplete_as_before(shapefuzz_cli):
    arguments = "sweep --ops bitwise_not --dtypes bool,float32 --paths fake --subclasses none --oracles values".split()
    for _ in range(2):
        ran = shapefuzz_cli(*arguments)
        assert (ran.status, "oracle values met no" in ran.out, "dtype float32 was never" in ran.out) == (2, True, True)


def test_an_aimed_sweep_that_is_done_passes_again(shapefuzz_cli):
    assert [shapefuzz_cli(*NEG, "--around", "aten::neg").status for _ in range(2)] == [0, 0]
