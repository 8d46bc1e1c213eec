"""`--device cuda`. The tests that need a GPU are skipped without one."""

import os
import shutil
import subprocess
import sys

import pytest
from making import case_json, start, summary, tensor

from shapefuzz.selftest.hunt import fault_file
from shapefuzz.strategies.case.codec import pretty

needs_gpu = pytest.mark.skipif(not (shutil.which("nvidia-smi") and os.path.exists("/dev/nvidiactl")), reason="no GPU")
# Other tests hide the GPU from this process.
WITH_GPU = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
# Inductor for the CPU is right, and so is eager.
WRONG_IN_TRITON = """
from torch._inductor.codegen.triton import TritonOverrides

TritonOverrides.abs = staticmethod(lambda x: f"{x}")
"""
SWEEP = "sweep --device cuda --dtypes float32 --cases 2 --seed 1 --workers 1 --out out --ops".split()


def finished(folder, *arguments, env=WITH_GPU):
    process = start(folder, *arguments, env=env)
    output = process.communicate()[0]
    return process.returncode, output


def test_without_a_gpu_a_run_is_refused_and_stores_nothing(tmp_path):
    status, output = finished(tmp_path, "run", "--device", "cuda", env={**WITH_GPU, "CUDA_VISIBLE_DEVICES": ""})
    assert (status, "a GPU" in output, list(tmp_path.iterdir())) == (2, True, [])


def test_a_case_for_the_gpu_says_what_it_needs(shapefuzz_cli, tmp_path):
    (tmp_path / "case.json").write_text(pretty(case_json([tensor("x0", 2)], "v0 = x0.abs()", variant="triton.static")))
    ran = shapefuzz_cli("replay", "case.json")
    assert (ran.status, "--device cuda" in ran.out + ran.err) == (2, True)


@needs_gpu
def test_a_fault_in_triton_code_is_found_confirmed_and_replayed(tmp_path):
    (tmp_path / "fault.py").write_text(WRONG_IN_TRITON)
    status, output = finished(tmp_path, *SWEEP, "abs", "--plugin", "fault.py")
    assert status == 1, output
    finding = summary(tmp_path / "out")["findings"][0]
    assert (finding["path"], finding["severity"]) == ("triton", "wrong")

    folder = tmp_path / "out/findings" / finding["id"]
    public = subprocess.run([sys.executable, folder / "public.py"], env=WITH_GPU, capture_output=True, text=True)
    assert "not close" in public.stderr
    replay = "replay", "--device", "cuda", folder / "case.json"
    assert [finished(tmp_path, *replay, *plugin)[0] for plugin in (("--plugin", "fault.py"), ())] == [1, 0]


@needs_gpu
def test_a_fault_that_the_cpu_has_too_is_reported_there(tmp_path):
    status, output = finished(tmp_path, *SWEEP, "sub", "--plugin", fault_file("lowering_drops_sign"))
    assert status == 1, output
    assert {finding["path"] for finding in summary(tmp_path / "out")["findings"]} == {"inductor"}


@needs_gpu
def test_a_right_op_passes(tmp_path):
    status, output = finished(tmp_path, *SWEEP, "abs")
    assert status == 0, output
