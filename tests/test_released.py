"""What users stored with earlier releases. Never edit it.

Commit b81d049 made the files of `released/`, and 3df9134 those of the folder of its name.
"""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
import torch
from making import ROOT, json_and_id, summary

from shapefuzz.store.baseline import read_baseline

FIRST = ROOT / "tests/released"
SECOND = FIRST / "3df9134"
PLUGINS = {FIRST: "widening.py", SECOND: "mistakes.py"}
IDS = {
    release / "cases" / f"{name}.json": identifier
    for release in PLUGINS
    for name, identifier in json.loads((release / "ids.json").read_text()).items()
}
RUN = "run --cases 4 --seed 2 --plugin widening.py --ops widen,refuse --paths fake --subclasses none --out campaign"
RESUME = "run --cases 1 --seed 1 --plugin mistakes.py --ops neg --paths fake,compile --subclasses none --out campaign"


@pytest.fixture
def restored(tmp_path):
    """Makes a released store, as if the installed torch had, beside its plugin and its baseline."""

    def restore(release, dump="campaign.sql"):
        (tmp_path / "campaign").mkdir()
        for name in (PLUGINS[release], "baseline.toml"):
            shutil.copy(release / name, tmp_path)
        with closing(sqlite3.connect(tmp_path / "campaign/campaign.sqlite")) as connection:
            connection.executescript((release / dump).read_text().replace("2.13.0+cpu", torch.__version__))
        return tmp_path / "campaign"

    return restore


def holds(new, old):
    """Whether `new` has all that `old` has. It may have further keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


# One finding that awaits triage was added to the first store after its summary was written.
@pytest.mark.parametrize(("release", "waiting"), [(FIRST, 1), (SECOND, 0)], ids=["first", "second"])
def test_a_store_opens_whole_and_gives_the_same_summary(release, waiting, restored, shapefuzz_cli):
    campaign = restored(release)
    shapefuzz_cli("report", campaign)
    old = json.loads((release / "summary.json").read_text())
    assert holds(summary(campaign), {**old, "torch": torch.__version__, "awaiting_triage": waiting})


def test_a_store_resumes_with_its_ids_its_queue_and_its_baseline(restored, shapefuzz_cli):
    campaign, accepted = restored(FIRST), read_baseline(FIRST / "baseline.toml")
    ran = shapefuzz_cli(*RUN.split(), "--baseline", "baseline.toml")
    found = summary(campaign)
    statuses = {finding["id"]: finding["status"] for finding in found["findings"]}
    assert statuses == {**dict.fromkeys(accepted, "accepted"), **statuses.fromkeys(statuses.keys() - accepted, "new")}
    assert (len(accepted), found["cases"], found["awaiting_triage"], found["stale_baseline"]) == (2, 16, 0, []), ran.out
    replayed = shapefuzz_cli("replay", campaign, "--plugin", "widening.py").out
    assert {line.split()[0] for line in replayed.splitlines()} == {"FAILS"}


@pytest.mark.parametrize("dump", ["waiting.sql", "campaign.sql"])
def test_a_baseline_accepts_by_id_and_by_cause(dump, restored, shapefuzz_cli):
    """`waiting.sql` is the store before any triage, so today's code names its findings. The other's are replayed."""
    campaign = restored(SECOND, dump)
    ran = shapefuzz_cli(*RESUME.split(), "--baseline", "baseline.toml")
    old, new = json.loads((SECOND / "summary.json").read_text()), summary(campaign)
    statuses = {finding["id"]: finding["status"] for finding in new["findings"]}
    assert statuses == {finding["id"]: "accepted" for finding in old["findings"]}, ran.out + ran.err
    assert (new["awaiting_triage"], new["stale_baseline"], new["harness_errors"]) == (0, [], 0)


@pytest.mark.parametrize("path", IDS, ids=lambda path: path.stem)
def test_a_case_loads_whole_and_keeps_its_id(path, in_fork):
    release = path.parents[1]
    assert in_fork(json_and_id, path, release / PLUGINS[release]) == (json.loads(path.read_text()), IDS[path])


@pytest.mark.parametrize("release", [FIRST, SECOND], ids=["first", "second"])
def test_a_store_of_format_1_is_migrated_by_a_run_and_not_by_a_reader(release, restored, shapefuzz_cli):
    def version_and_ids():
        with closing(sqlite3.connect(campaign / "campaign.sqlite")) as connection:
            ids = {identifier for (identifier,) in connection.execute("SELECT id FROM findings")}
            return connection.execute("PRAGMA user_version").fetchone()[0], ids

    campaign = restored(release)
    shapefuzz_cli("show", campaign)
    version, ids = version_and_ids()
    shapefuzz_cli(*"sweep --cases 2 --ops neg --paths fake --subclasses none --out campaign".split())
    assert (version, version_and_ids()[0], ids <= version_and_ids()[1]) == (1, 2, True)
    assert summary(campaign)["cells"]["done"] == 2
