import json
import subprocess
import sys

import pytest
from making import FAULTY_OPS, case_json, summary, tensor

from shapefuzz.cli.options import SEVERITIES
from shapefuzz.oracles.finding import Severity

FAULTY = case_json(
    [tensor("x0", 6, 4)],
    "v0 = x0.neg()",
    "v1 = v0[2:]",
    "v2 = torch.ops.faulty.keeps_offset(v1)",
    variant="fake.static",
)
PLUGIN = ("--plugin", FAULTY_OPS)
FINE = case_json([tensor("x0", 2)], "v0 = x0.neg()")


def write(folder, name, data):
    (folder / name).write_text(json.dumps(data))
    return name


def test_help_and_the_pytest_plugin_do_not_import_torch():
    code = "import sys, shapefuzz.pytest_plugin, shapefuzz.cli.main as c\n"
    code += "c.invoke(['--help']); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("False\n")
    assert tuple(Severity) == SEVERITIES


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --paths fak", "did you mean 'fake'"),
        ("run --oracles metdata", "did you mean 'metadata'"),
        ("run --ops slice_scater", "did you mean 'slice_scatter'"),
        ("run --subclasses dtensr", "did you mean 'dtensor'"),
        ("run --backend inductr", "did you mean 'inductor'"),
        ("run --paths real", "nothing to run"),
        ("run --time soon", "not a duration"),
        ("run --time 5s --cases 3", "not both"),
        ("run --shard 3/2", "not a shard"),
        ("run --plugin missing.py", "no such Python file"),
        ("run --baseline missing.toml", "No such file"),
        ("selftest undo_16471", "did you mean 'undo_16471"),
        ("report nowhere", "not a campaign"),
        ("show missing.json", "No such file"),
    ],
)
def test_bad_usage_gets_one_line_and_writes_nothing(arguments, message, shapefuzz_cli, tmp_path):
    ran = shapefuzz_cli(*arguments.split())
    assert (ran.status, ran.err.count("\n"), message in ran.err) == (2, 1, True), ran.err
    assert list(tmp_path.iterdir()) == []


def test_replay_gives_each_case_its_verdict(shapefuzz_cli, tmp_path):
    huge = case_json([tensor("x0", 2)], "v0 = torch.zeros([100000, 100000])")
    names = [write(tmp_path, f"{n}.json", data) for n, data in enumerate([FINE, FAULTY, {"format": 9}, huge])]
    ran = shapefuzz_cli("replay", *names, *PLUGIN)
    assert [line.split()[0] for line in ran.out.splitlines()] == ["FIXED", "FAILS", "ERROR", "ERROR"]
    assert "limit of 16777216 bytes" in ran.out
    assert [
        ran.status,
        shapefuzz_cli("replay", *names[:2], *PLUGIN).status,
        shapefuzz_cli("replay", names[0]).status,
    ] == [
        2,
        1,
        0,
    ]


def test_reduce_writes_a_confirmed_reproducer(shapefuzz_cli, tmp_path):
    ran = shapefuzz_cli("reduce", write(tmp_path, "big.json", FAULTY), "--out", "small", *PLUGIN)
    assert (ran.status, ran.out.split()[:2]) == (1, ["confirmed", "wrong"])
    assert len(json.loads((tmp_path / "small/case.json").read_text())["steps"]) == 1
    assert "v0 = torch.ops.faulty.keeps_offset(x0)" in shapefuzz_cli("show", "small", *PLUGIN).out


def test_list_names_everything(shapefuzz_cli):
    out = shapefuzz_cli("list").out
    assert all(
        name in out for name in ("slice_scatter", "proxy.warm", "identity", "dtensor", "undo_164717", "nested-floordiv")
    )


def test_settings_come_from_pyproject_and_flags_win(shapefuzz_cli, tmp_path):
    settings = (
        '[tool.shapefuzz]\ntime = "1h"\nout = "here"\nops = ["neg"]\npaths = "fake"\nsubclasses = "none"\nseed = 5\n'
    )
    (tmp_path / "pyproject.toml").write_text(settings)
    assert shapefuzz_cli("run", "--cases", "3", "--seed", "6").status == 0
    found = summary(tmp_path / "here")
    assert (found["cases"], found["seed"], set(found["paths"])) == (3, 6, {"real", "fake"})
    (tmp_path / "pyproject.toml").write_text('[tool.shapefuzz]\nfail-onn = "wrong"\n')
    assert "did you mean 'fail-on'" in shapefuzz_cli("run").err


def test_selftest_catches_a_fault_blind(shapefuzz_cli):
    ran = shapefuzz_cli("selftest", "wrong_fake_mode")
    assert (ran.status, "caught by sources" in ran.out) == (0, True)


def test_check_takes_a_file_and_arguments(shapefuzz_cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import torch\ndef branch(x, n):\n    return x + n if torch.compiler.is_compiling() else x - n\n"
    )
    ran = shapefuzz_cli("check", "mine.py:branch", "float32[8]", "-3", "--max-examples", "1")
    assert (ran.status, "wrong: branch" in ran.out) == (1, True)
    assert "did you mean 'branch'" in shapefuzz_cli("check", "mine.py:brnch").err
