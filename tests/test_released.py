"""What users wrote against, or stored with, the first release. Commit b81d049 made `released/`: never edit it."""

import dataclasses
import json
import shutil
import sqlite3
from contextlib import closing

import pytest
import torch
from making import ROOT, json_and_id, summary
from surface import command_flags, python_names

from shapefuzz.cli.main import cli
from shapefuzz.reports.report import Report
from shapefuzz.store.baseline import read_baseline

RELEASED = ROOT / "tests/released"
SURFACE, IDS = (json.loads((RELEASED / name).read_text()) for name in ("surface.json", "ids.json"))
RUN = "run --cases 4 --seed 2 --plugin widening.py --ops widen,refuse --paths fake --subclasses none --out campaign"


@pytest.fixture
def campaign(tmp_path):
    """The released store, as if the installed torch had made it."""
    (tmp_path / "campaign").mkdir()
    for name in ("widening.py", "baseline.toml"):
        shutil.copy(RELEASED / name, tmp_path)
    with closing(sqlite3.connect(tmp_path / "campaign/campaign.sqlite")) as connection:
        connection.executescript((RELEASED / "campaign.sql").read_text().replace("2.13.0+cpu", torch.__version__))
    return tmp_path / "campaign"


def holds(new, old):
    """Whether `new` has all that `old` has. It may have further keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("name", SURFACE["python"])
def test_calls_that_worked_still_do(name):
    old, new = SURFACE["python"][name], python_names()[name]
    assert set(old["members"]) <= set(new["members"])
    positional = [parameter for parameter in old["parameters"] if parameter[1] != "KEYWORD_ONLY"]
    assert new["parameters"][: len(positional)] == positional
    assert [parameter for parameter in old["parameters"] if parameter not in new["parameters"]] == []
    assert {p[2] for p in new["parameters"] if p not in old["parameters"]} <= {"optional"}


def test_commands_flags_and_the_fields_of_a_finding_stay():
    flags = command_flags(cli)
    assert [(name, flag) for name, old in SURFACE["commands"].items() for flag in old if flag not in flags[name]] == []
    assert set(SURFACE["report"]) <= {field.name for field in dataclasses.fields(Report)}


def test_a_store_opens_whole_and_gives_the_same_summary(campaign, shapefuzz_cli):
    shapefuzz_cli("report", campaign)
    old = json.loads((RELEASED / "summary.json").read_text())
    # One finding that awaits triage was added to the store after that summary was written.
    assert holds(summary(campaign), {**old, "torch": torch.__version__, "awaiting_triage": 1})


def test_a_store_resumes_with_its_ids_its_queue_and_its_baseline(campaign, shapefuzz_cli):
    accepted = read_baseline(RELEASED / "baseline.toml")
    ran = shapefuzz_cli(*RUN.split(), "--baseline", "baseline.toml")
    found = summary(campaign)
    statuses = {finding["id"]: finding["status"] for finding in found["findings"]}
    assert statuses == {**dict.fromkeys(accepted, "accepted"), **statuses.fromkeys(statuses.keys() - accepted, "new")}
    assert (len(accepted), found["cases"], found["awaiting_triage"], found["stale_baseline"]) == (2, 16, 0, []), ran.out
    replayed = shapefuzz_cli("replay", campaign, "--plugin", "widening.py").out
    assert {line.split()[0] for line in replayed.splitlines()} == {"FAILS"}


@pytest.mark.parametrize("name", IDS)
def test_a_case_loads_whole_and_keeps_its_id(name, in_fork):
    path = RELEASED / "cases" / f"{name}.json"
    assert in_fork(json_and_id, path, RELEASED / "widening.py") == (json.loads(path.read_text()), IDS[name])
