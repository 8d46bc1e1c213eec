import shlex
import subprocess
import sys

import pytest
from making import CATALOGUED_FAULT, a_report, summary
from plugins import plugin

from shapefuzz.store.baseline import read_baseline
from shapefuzz.store.database import Stored
from shapefuzz.store.status import entry_of
from shapefuzz.strategies.errors import UsageError


def ids(folder, key="findings"):
    return sorted(finding["id"] for finding in summary(folder)[key])


def test_a_seed_gives_the_same_findings_on_any_number_of_workers(shapefuzz_cli, tmp_path):
    (tmp_path / "drawn.py").write_text("import shapefuzz\nshapefuzz.register_op('torch.ops.faulty.keeps_offset({x})')")
    arguments = "run --cases 30 --seed 1 --ops keeps_offset --paths fake --oracles metadata --subclasses none".split()
    arguments += ["--plugin", CATALOGUED_FAULT, "--plugin", "drawn.py"]
    first = shapefuzz_cli(*arguments, "--out", "a", "--workers", "1")
    shapefuzz_cli(*arguments, "--out", "b", "--workers", "2")
    a, b = summary(tmp_path / "a"), summary(tmp_path / "b")
    assert "keeps-offset" in ids(tmp_path / "a")
    assert (ids(tmp_path / "a"), a["cases"], a["probes"]) == (ids(tmp_path / "b"), b["cases"], b["probes"])
    for finding in a["findings"]:
        assert (tmp_path / "a" / finding["reproducer"]).read_text() == (
            tmp_path / "b" / finding["reproducer"]
        ).read_text()
    assert (first.status, a["harness_errors"]) == (0, 0), "known bugs fail nothing"


def test_a_finding_goes_from_new_to_accepted_to_fixed(shapefuzz_cli, tmp_path):
    out = tmp_path / "shapefuzz-out"
    arguments = ["run", *plugin(tmp_path, "widens"), "--cases", "3"]
    ran = shapefuzz_cli(*arguments, "--seed", "1")
    (finding,) = summary(out)["findings"]
    assert (ran.status, finding["ops"], finding["oracle"], finding["status"]) == (1, ["widens"], "metadata", "new")
    assert "expected torch.float32" in ran.out
    script = subprocess.run([sys.executable, out / finding["reproducer"]], capture_output=True, text=True, check=False)
    assert (script.returncode, "actual torch.float64" in script.stderr) == (1, True)
    command = next(line for line in ran.out.splitlines() if "replay: " in line)
    assert shapefuzz_cli(*shlex.split(command)[2:]).out.startswith("FAILS")

    assert shapefuzz_cli("baseline").status == 0
    accepted = [*arguments, "--baseline", "shapefuzz-baseline.toml"]
    assert shapefuzz_cli(*accepted, "--seed", "2").status == 0
    assert (summary(out)["cases"], summary(out)["findings"][0]["first_seen"]) == (6, finding["first_seen"])

    (tmp_path / "mended").touch()
    ran = shapefuzz_cli(*accepted, "--seed", "3")
    unknown = [found for found in summary(out)["findings"] if found["status"] != "known"]
    severe = [found["id"] for found in unknown if found["severity"] != "cosmetic"]
    assert (ran.status, severe, ids(out, "fixed")) == (0, [], [finding["id"]])
    assert f"{finding['id']} no longer fails" in ran.out


@pytest.mark.slow
def test_merged_shards_hold_the_union(shapefuzz_cli, tmp_path):
    for shard, name in (("1/2", "widens"), ("2/2", "flattens")):
        shapefuzz_cli("run", *plugin(tmp_path, name), "--cases", "3", "--seed", "1", "--shard", shard, "--out", name)
    parts = [tmp_path / "widens", tmp_path / "flattens"]
    for _ in range(2):
        assert shapefuzz_cli("merge", *parts, "--out", "all").status == 1
        assert ids(tmp_path / "all") == sorted(ids(parts[0]) + ids(parts[1]))
        assert [summary(tmp_path / "all")[key] for key in ("cases", "probes")] == [
            6,
            sum(summary(p)["probes"] for p in parts),
        ]
    assert all(map(ids, parts))

    mended = tmp_path / "mending-python"
    mended.write_text(f'#!/bin/sh\ntouch {tmp_path}/mended\nexec {sys.executable} "$@"\n')
    mended.chmod(0o755)
    ran = shapefuzz_cli("compare", "all", "--python", sys.executable, "--python", mended)
    assert (ran.status, ran.out.splitlines()[-1]) == (0, "0 new, 1 fixed, 1 still there, 0 unknown")
    assert str(mended)[:20] in ran.out, "two builds of one release are told apart"
    for file in tmp_path.glob("*_plugin.py"):
        file.write_text("raise RuntimeError")
    assert shapefuzz_cli("compare", "all", "--python", sys.executable, "--python", sys.executable).status == 2


def test_shards_of_one_seed_draw_different_cases(shapefuzz_cli, tmp_path):
    for shard in "12":
        arguments = "run --cases 4 --seed 1 --ops neg --paths fake --oracles sources --subclasses none".split()
        shapefuzz_cli(*arguments, "--shard", f"{shard}/2", "--out", shard)
    shapefuzz_cli("merge", "1", "2", "--out", "all")
    assert summary(tmp_path / "all")["cases"] == 8


def test_plugins_add_subclasses_and_oracles(shapefuzz_cli, tmp_path):
    (tmp_path / "extras.py").write_text(
        "import torch, shapefuzz\n"
        "from torch.testing._internal.two_tensor import TwoTensor\n"
        "def doubled(t):\n    return TwoTensor(t, t.clone(memory_format=torch.preserve_format))\n"
        "def on_meta(t):\n    return t.untyped_storage().device.type\n"
        "shapefuzz.register_subclass('doubled', doubled)\n"
        "shapefuzz.register_oracle('storage_device', on_meta)\n"
    )
    arguments = "run --cases 8 --seed 1 --ops neg --paths fake --subclasses doubled --oracles storage_device".split()
    ran = shapefuzz_cli(*arguments, "--plugin", "extras.py")
    found = summary(tmp_path / "shapefuzz-out")
    assert (ran.status, {finding["oracle"] for finding in found["findings"]}) == (1, {"storage_device"})
    assert found["subclasses"]["doubled"]["verdict_rate"] > 0


def test_an_error_in_the_harness_is_exit_2_and_no_finding(shapefuzz_cli, tmp_path):
    (tmp_path / "broken.py").write_text(
        "import shapefuzz\ndef read(t):\n    return 1 / 0\nshapefuzz.register_oracle('bad', read)\n"
    )
    ran = shapefuzz_cli("run", "--cases", "2", "--plugin", "broken.py", "--paths", "fake", "--ops", "neg")
    found = summary(tmp_path / "shapefuzz-out")
    assert (ran.status, found["harness_errors"], found["findings"]) == (2, 2, [])
    assert "ZeroDivisionError" in ran.out


@pytest.mark.parametrize(
    "text",
    [
        b'[[finding]]\nid = "a"\n',
        b'\xef\xbb\xbf# ours\r\n[[finding]]  # why\r\n  id = "a"\r\nnote = "upstream knows"\r\n',
        '[[finding]]\nid = "a"\n'.encode("utf-16"),
    ],
)
def test_a_baseline_reads_the_same_however_it_was_saved(text, tmp_path):
    (tmp_path / "baseline.toml").write_bytes(text)
    assert list(read_baseline(tmp_path / "baseline.toml")) == ["a"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 2", "newer"),
        ("format = '1'", "without quotes"),
        ("[[findings]]", "did you mean 'finding'"),
        ("[[finding]]\ntitle = ''", "needs an id"),
        ("id = ", "line 1|end of"),
    ],
)
def test_a_bad_baseline_names_the_cause(text, message, tmp_path):
    (tmp_path / "baseline.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_baseline(tmp_path / "baseline.toml")


def test_against_fails_only_on_what_passes_under_the_other_interpreter(shapefuzz_cli, tmp_path):
    arguments = ["run", *plugin(tmp_path, "widens"), "--cases", "3", "--seed", "1", "--against"]
    ran = shapefuzz_cli(*arguments, sys.executable)
    assert (ran.status, "preexisting wrong" in ran.out, "new wrong" in ran.out) == (0, True, False), ran.out
    assert shapefuzz_cli("report").status == 0

    # The plugin is sound where this variable is set.
    sound = tmp_path / "sound-python"
    sound.write_text(f'#!/bin/sh\nMENDED=1 exec {sys.executable} "$@"\n')
    sound.chmod(0o755)
    assert shapefuzz_cli(*arguments, sound).status == 1
    assert "passes on" in next(tmp_path.glob("shapefuzz-out/findings/*/issue.md")).read_text()
    assert "No such file" in shapefuzz_cli(*arguments, "missing-python").err


def test_a_baseline_can_match_by_cause(tmp_path):
    report = a_report(op="mine", at_fault="torch/_refs/__init__.py:roll", root_cause="roll@1")
    stored = Stored(report, "", "", "2.13.0")
    (tmp_path / "baseline.toml").write_text('[[finding]]\ncause = "roll@1"')
    assert entry_of(stored, True, read_baseline(tmp_path / "baseline.toml")).status == "accepted"
    assert entry_of(stored, True, ()).status == "new"
