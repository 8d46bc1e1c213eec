"""docs/aiming.md, on a torch whose source is edited in place, as in develop mode."""

import difflib
import os
import re
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from making import COMMAND, ROOT, summary

from shapefuzz.aim.reversing import sources_before
from shapefuzz.aim.source import installed, torch_folder
from shapefuzz.process.isolation import Limits
from shapefuzz.process.scripts import ScriptRunner, own_runner

PAGE = (ROOT / "docs/aiming.md").read_text()
[REPORT] = re.findall(r"```python\n(.*?)```", PAGE, flags=re.DOTALL)
PARTIAL_FIX, WHOLE_FIX = re.findall(r"```diff\n(.*?)```", PAGE, flags=re.DOTALL)
FILE = "torch/_refs/nn/functional/__init__.py"


def with_fix(diff):
    old = "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] == " ")
    text = installed(FILE).read_text()
    assert text.count(old) == 1
    return text.replace(old, re.sub(r"(?m)^.", "", diff))


def checkout(folder, text):
    """Links to the installed torch, but for the edited file and the way to it."""
    for depth, name in enumerate(Path(FILE).parts[1:], start=1):
        own = folder.joinpath(*Path(FILE).parts[:depth])
        own.mkdir(parents=True)
        for entry in torch_folder().joinpath(*Path(FILE).parts[1:depth]).iterdir():
            if entry.name == "__init__.py":
                (own / entry.name).write_bytes(entry.read_bytes())
            elif entry.name not in (name, "__pycache__"):
                (own / entry.name).symlink_to(entry)
    (folder / FILE).write_text(text)
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


@pytest.mark.parametrize(("fix", "status"), [(PARTIAL_FIX, 1), (WHOLE_FIX, 0)], ids=["partial", "whole"])
def test_a_run_from_the_report_tells_whether_the_fix_is_complete(fix, status, tmp_path):
    environment = checkout(tmp_path / "pytorch", with_fix(fix))
    (tmp_path / "report.py").write_text(REPORT)
    arguments = "run --from report.py --cases 6 --seed 1 --paths export --subclasses none --workers 1".split()
    done = subprocess.run([*COMMAND, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, "report.py:12 agrees with eager" in done.stdout) == (status, True), done
    out = summary(tmp_path / "shapefuzz-out")
    assert ("int32" in [label for labels in out["from"][0]["failing"].values() for label in labels]) == bool(status)
    for finding in (finding for finding in out["findings"] if finding["severity"] == "wrong"):
        assert finding["at_fault"] == f"{FILE}:threshold"
        test = (tmp_path / "shapefuzz-out/findings" / finding["id"] / "test.py").read_text()
        assert "FAILED (failures=1)" in own_runner().run(test, Limits(120)).errors


def test_a_script_runs_on_the_base_of_a_diff_with_no_second_build(tmp_path):
    """The patch takes the fix out, so the installed torch is what it makes."""
    texts = with_fix(WHOLE_FIX).splitlines(keepends=True), installed(FILE).read_text().splitlines(keepends=True)
    (tmp_path / "change.patch").write_text("".join(difflib.unified_diff(*texts, f"a/{FILE}", f"b/{FILE}")))
    with closing(ScriptRunner(COMMAND[0], tuple(sources_before(tmp_path / "change.patch").items()))) as base:
        assert [runner.run(REPORT, Limits(120)).status for runner in (base, own_runner())] == [0, 1]
