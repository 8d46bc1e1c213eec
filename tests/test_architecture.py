"""The steps of docs/architecture.md, taken on a copy of the source."""

import os
import re
import shutil
import subprocess
from collections import Counter

from making import COMMAND, ROOT, summary

from shapefuzz.oracles.paths.registry import BY_NAME
from shapefuzz.oracles.properties import ARGS, TENSOR_PROPERTIES, source_of
from shapefuzz.strategies import Input, build_inputs
from shapefuzz.strategies.model import ALL_VARIANTS

PAGE = (ROOT / "docs/architecture.md").read_text()
FOLDERS = ("fuzz", "oracles", "reports", "strategies")


def test_an_oracle_and_a_path_each_take_one_file_and_one_line(tmp_path):
    package = tmp_path / "source/shapefuzz"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, package / folder.replace("fuzz", ""), dirs_exist_ok=True)
    files = re.findall(r"```python\n# (\S+\.py)\n(.*?)```", PAGE, flags=re.DOTALL)
    edits = re.findall(r"```diff\n--- (\S+)\n (.*\n)\+(.*\n)```", PAGE)
    assert (len(files), len(edits)) == (2, 2)
    for name, text in files:
        (package / name).write_text(text)
    for name, context, added in edits:
        (package / name).write_text((package / name).read_text().replace(context, context + added))

    # Two planted faults, one for each to find.
    (tmp_path / "faults.py").write_text(
        "import torch\n"
        "torch._subclasses.FakeTensor.ndimension = lambda t: t.dim() + (not t.fake_mode.cache_enabled)\n"
        "torch.fx.GraphModule.cpu = lambda graph: lambda *args: [value + 1 for value in graph(*args)]\n"
    )
    arguments = "run --cases 8 --seed 1 --ops neg --subclasses none --paths fake,moved --plugin faults.py".split()
    environment = {**os.environ, "PYTHONPATH": str(package.parent)}
    done = subprocess.run([*COMMAND, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True)
    found = {(finding["oracle"], finding["path"]) for finding in summary(tmp_path / "shapefuzz-out")["findings"]}
    assert found >= {("rank", "fake"), ("values", "moved")}, done.stdout


def test_every_file_that_the_page_names_exists():
    named = set(re.findall(r"`((?:fuzz|oracles|reports|strategies|tests)/[\w/]*(?:\.py)?)`", PAGE))
    assert len(named) > 20
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_no_folder_of_source_has_more_than_twelve_modules():
    counts = Counter(path.parent for folder in FOLDERS for path in (ROOT / folder).rglob("[a-z]*.py"))
    assert [folder for folder, count in counts.items() if count > 12 and folder.name != "faults"] == []


def test_the_table_of_paths_and_their_modules_agree():
    # Case files cannot name the one that serves only as a control.
    assert BY_NAME.keys() - set(ALL_VARIANTS) == {"fake.cuda"}
    assert set(ALL_VARIANTS) <= BY_NAME.keys()


def test_a_reproducer_prints_what_a_run_reads():
    args = build_inputs((Input("x0", (2, 3), (1, 2), ("static",) * 2, offset=1),))
    for row in TENSOR_PROPERTIES.values():
        assert eval(source_of(row.of(ARGS.item(0)), str), {"args": args}) == row.read(args[0])
