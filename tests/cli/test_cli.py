import json
import re
import subprocess
import sys

import pytest
from making import FAULTY_OPS, ROOT, case_json, summary, tensor

from shapefuzz.cli import commands
from shapefuzz.cli.main import invoke
from shapefuzz.cli.options import SEVERITIES
from shapefuzz.oracles.finding import Severity
from shapefuzz.selftest.hunt import FAULTS, PlantedFault
from shapefuzz.strategies.errors import UsageError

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


def test_a_bisection_skips_a_commit_that_gives_no_verdict(shapefuzz_cli, tmp_path, monkeypatch):
    names = [write(tmp_path, f"{n}.json", data) for n, data in enumerate([FINE, FAULTY, {"format": 9}])]
    assert [shapefuzz_cli("replay", name, "--bisect", *PLUGIN).status for name in names] == [0, 1, 125]
    assert shapefuzz_cli("replay", names[0], "--bisect", "--plugin", "no_such_plugin").status == 125


def test_a_case_that_needs_a_plugin_is_not_called_fixed_without_it(shapefuzz_cli, tmp_path):
    patch = "--plugin", ROOT / "fuzz/selftest/faults/slice_loses_offset.py"
    sliced = write(tmp_path, "sliced.json", case_json([tensor("x0", 6)], "v0 = x0[2:]", variant="fake.static"))
    assert shapefuzz_cli("reduce", sliced, *patch, "--out", "small").status == 1
    assert shapefuzz_cli("replay", "small/case.json", *patch).out.startswith("FAILS")
    ran = shapefuzz_cli("replay", "small/case.json")
    assert (ran.status, "failed only with the plugin" in ran.out) == (2, True), ran.out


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
    (tmp_path / "cases").mkdir()
    ran = shapefuzz_cli("reduce", write(tmp_path, "cases/big.json", FAULTY), *PLUGIN)
    assert (ran.status, ran.out.split()[:2]) == (1, ["confirmed", "crash"]), (
        "a user meets the wrong offset as an exception"
    )
    assert len(json.loads((tmp_path / "big-reduced/case.json").read_text())["steps"]) == 1
    assert {"issue.md", "public.py"} <= {path.name for path in (tmp_path / "big-reduced").iterdir()}
    assert "v0 = torch.ops.faulty.keeps_offset(x0)" in shapefuzz_cli("show", "big-reduced", *PLUGIN).out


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


def test_a_selftest_that_can_plant_nothing_is_no_pass(monkeypatch, capsys):
    monkeypatch.setitem(FAULTS, "future", PlantedFault("values", ("fake",), (), since="99.0"))
    with pytest.raises(UsageError, match="none of these faults can be planted"):
        commands.selftest(["future"], seconds=1, seed=0, workers=1)
    assert "future skipped: it needs torch 99.0 or newer" in capsys.readouterr().out


def test_selftest_catches_a_fault_blind(shapefuzz_cli):
    ran = shapefuzz_cli("selftest", "wrong_fake_mode")
    assert (ran.status, "caught by sources" in ran.out) == (0, True)


def test_check_takes_a_file_and_arguments(shapefuzz_cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import torch\ndef branch(x, n):\n    return x + n if torch.compiler.is_compiling() else x - n\n"
    )
    ran = shapefuzz_cli("check", "mine.py:branch", "float32[8]", "-3", "--max-examples", "1", "--backend", "eager")
    assert (ran.status, "wrong: branch" in ran.out) == (1, True)
    assert "did you mean 'branch'" in shapefuzz_cli("check", "mine.py:brnch").err


@pytest.mark.parametrize(
    ("data", "outcome"),
    [
        ({**FAULTY, "finding": {"oracle": "metadata", "severity": "Wrong"}}, "FAILS"),
        ({**FAULTY, "finding": {"note": "see ticket 12"}}, "FAILS"),
        ({**FAULTY, "finding": {"severity": "worng"}}, "ERROR .*did you mean 'wrong'"),
        ({**FAULTY, "finding": {"oracle": "cache", "severity": "crash"}}, "CHANGED"),
        ({**FINE, "steps": ["v0 = x0.sum(dims=0)"]}, "ERROR .*eager itself raises TypeError"),
        ({**FINE, "steps": ["v0 = x0.view(3)"], "finding": {"severity": "wrong"}}, "ERROR .*eager itself raises"),
        ({**FINE, "steps": ["v0 = x0.view(3)"], "finding": {"severity": "lenient"}}, "FIXED"),
        ({**FINE, "variants": ["compile.static"], "backend": "inductr"}, "ERROR .*did you mean 'inductor'"),
        ({**FINE, "steps": ["v0 = 1000000000", "v1 = 9 ** v0"]}, "ERROR .*4096 bits"),
        ({**FINE, "steps": ["v0 = round(x0.size(0), -1000000000)"]}, "ERROR .*4096 bits"),
        ({**FINE, "steps": ["v0 = x0[:1].expand([1000000, 1000000]).sum()"]}, "ERROR .*16777216 bytes"),
        ({**FINE, "inputs": [tensor("x0", 1, strides=[10**30])]}, "ERROR .*limit .* for a stride"),
    ],
)
def test_replay_says_fixed_only_after_a_real_agreement(data, outcome, shapefuzz_cli, tmp_path):
    out = shapefuzz_cli("replay", write(tmp_path, "case.json", data), *PLUGIN).out
    assert re.match(outcome, out), out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tool.shapefuzz]\nno-known = 1", "no-known: write true or false"),
        ("[tool.shapefuzz]\nout = 2026-12-26", "out: write one string"),
        ("[tool.shapefuzz]\nbaseline = ['a.toml']", "baseline: write one string"),
        ("[tool.shapefuzz]\ntime = 'soon'", "time: 'soon' is not a duration"),
        ("[[tool.shapefuzz]]", "single brackets"),
        ("[tool.ShapeFuzz]", "write [tool.shapefuzz]"),
    ],
)
def test_a_bad_setting_is_blamed_on_its_file(text, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text(text)
    assert invoke(["run"]) == 2
    assert re.match(f"shapefuzz: pyproject.toml: .*{re.escape(message)}", capsys.readouterr().err)


def test_a_tilde_in_a_setting_is_the_home_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "pyproject.toml").write_text("[tool.shapefuzz]\nout = '~/x'")
    invoke(["report"])
    assert f"{tmp_path}/home/x is not a campaign" in capsys.readouterr().err
