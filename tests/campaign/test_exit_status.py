"""Exit status 0 means that what was asked for ran, was compared, and showed nothing new."""

import configparser
import os
import shlex
import subprocess
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest
import torch
from making import ROOT, a_report, case_json, start, summary, tensor, wait_for
from plugins import plugin

from shapefuzz.campaign import coordinator
from shapefuzz.campaign.merge import merge
from shapefuzz.campaign.messages import Rechecked
from shapefuzz.campaign.settings import Settings
from shapefuzz.campaign.triaging import jobs as triage_jobs
from shapefuzz.campaign.triaging.findings import Findings
from shapefuzz.campaign.triaging.jobs import CompareJob, RecheckJob
from shapefuzz.campaign.triaging.queue import TriageQueue
from shapefuzz.oracles.finding import Severity, Side
from shapefuzz.oracles.signature import Signature
from shapefuzz.process import canary, scripts
from shapefuzz.process.executor import death
from shapefuzz.process.isolation import Limits
from shapefuzz.process.replaying import Replayed
from shapefuzz.process.scripts import Interpreter
from shapefuzz.reports.catalogue import catalogue
from shapefuzz.store.baseline import extend_baseline, read_baseline
from shapefuzz.store.database import Stored, open_store
from shapefuzz.store.status import results_of
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.generate.profiles import Scope
from shapefuzz.triage.pipeline import Triaged
from shapefuzz.triage.unreduced import UnreducedFinding

NEG = "--seed 1 --ops neg --paths fake --oracles sources --workers 1".split()


@pytest.mark.slow
def test_a_hang_that_outlasts_the_run_fails_it_and_leaves_no_process(shapefuzz_cli, tmp_path):
    ran = shapefuzz_cli("run", *plugin(tmp_path, "spawns"), "--time", "5s", "--case-time", "2s", "--workers", "1")
    found = summary(tmp_path / "shapefuzz-out")
    assert (ran.status, found["awaiting_triage"]) == (1, 0), ran.out
    assert "hang in fake" in found["findings"][0]["title"]
    pids = {int(path.name[4:]) for path in tmp_path.glob("pid-*")}
    assert pids
    wait_for(lambda: all(p.info["status"] == "zombie" for p in psutil.process_iter(["status"]) if p.pid in pids), 10)


def test_a_class_that_was_never_built_is_no_pass(shapefuzz_cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import shapefuzz\ndef wrap(t):\n    raise ValueError\nshapefuzz.register_subclass('mine', wrap)\n"
    )
    ran = shapefuzz_cli("run", "--cases", "6", *NEG, "--subclasses", "mine", "--plugin", "mine.py")
    assert (ran.status, "subclass mine was never compared" in ran.out) == (2, True), ran.out
    assert shapefuzz_cli("report").status == 2
    assert 'errors="1"' in (tmp_path / "shapefuzz-out/junit.xml").read_text()


def test_every_path_op_and_backend_that_was_named_has_to_be_compared(tmp_path):
    paths = ("fake", "compile", "export")
    settings = Settings(tmp_path, 0, scope=Scope(paths, ("neg", "flip"), backend="eager"), named_paths=paths)
    counts = Counter({("path", "fake", "ran"): 1, ("op by path", "neg", "fake"): 1})
    counts.update([("path", "compile", "ran"), ("path", "compile", "inconclusive"), ("path", "export", "ran")])
    missing = [text.partition(" was")[0] for text in settings.never_compared(counts)]
    assert missing == ["path compile", "op flip", "backend eager"]
    assert settings.never_compared(Counter()) == ["no case was compared with eager"]


def test_an_oracle_that_has_nothing_to_judge_is_no_pass(shapefuzz_cli):
    ran = shapefuzz_cli("run", "--cases", "2", *NEG, "--subclasses", "none", "--oracles", "sources,values,cache")
    idle = [name for name in ("sources", "values", "cache") if f"oracle {name} met no case" in ran.out]
    assert (ran.status, idle) == (2, ["values", "cache"]), ran.out


def test_a_case_that_passed_in_an_earlier_run_can_fail_in_this_one(shapefuzz_cli, tmp_path):
    arguments = ["run", *plugin(tmp_path, "widens"), "--cases", "3", "--seed", "1"]
    assert shapefuzz_cli(*arguments, "--oracles", "sources").status == 0
    assert shapefuzz_cli(*arguments).status == 1


@pytest.mark.parametrize(("seconds", "marked_fixed"), [(60, []), (None, [True])])
def test_a_replay_that_a_short_run_cuts_off_marks_nothing_fixed(seconds, marked_fixed, tmp_path, monkeypatch):
    def hangs(executor, case, stated):
        return Replayed("CHANGED", "", case, death("hang", Side("trace", "fake.static", case.inputs)))

    monkeypatch.setattr(triage_jobs, "replay_case", hangs)
    sent = []
    RecheckJob(Settings(tmp_path, 0, seconds), (("stored", catalogue()["loss-dtype"].case),))(sent.append)
    assert [not message.failing for message in sent if isinstance(message, Rechecked)] == marked_fixed


def test_a_script_that_times_out_under_against_is_not_waived(tmp_path, monkeypatch):
    timed_out = scripts.ScriptRun(1, "Timeout (0:02:00)!", "")
    monkeypatch.setattr(triage_jobs, "runner_for", lambda python: SimpleNamespace(run=lambda *_: timed_out))
    sent = []
    CompareJob(Settings(tmp_path, 0, against=Interpreter("older")), a_report())(sent.append)
    assert "ran out of time" in sent[0].text


def test_replay_refuses_a_campaign_that_has_lost_its_cases(shapefuzz_cli, tmp_path):
    with open_store(tmp_path / "out", write=True) as store:
        store.put_finding(Stored(a_report(), "", "", "2.13.0"))
        store.commit()
    ran = shapefuzz_cli("replay", "out")
    assert (ran.status, "are missing" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("code", "message"),
    [("raise SystemExit(0)", "SystemExit"), ("import time; time.sleep(600)", "still being imported after 1s")],
)
def test_a_plugin_can_neither_end_nor_hold_up_the_run(code, message, shapefuzz_cli, tmp_path):
    (tmp_path / "rude.py").write_text(code)
    ran = shapefuzz_cli("run", "--time", "1s", "--plugin", "rude.py")
    assert (ran.status, message in ran.err) == (2, True), ran.err


def test_an_emptied_store_is_refused_and_its_reports_stay(shapefuzz_cli, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/campaign.sqlite").touch()
    (tmp_path / "out/summary.json").write_text("red")
    for command in ("report out", "merge out --out all", "run --out out"):
        ran = shapefuzz_cli(*command.split())
        assert (ran.status, "is empty" in ran.err) == (2, True)
    assert (tmp_path / "out/summary.json").read_text() == "red"


def test_a_full_temporary_folder_is_named(monkeypatch):
    monkeypatch.setattr(canary, "_MEGABYTES_OF_DISK", 1 << 40)
    with pytest.raises(UsageError, match="the disk of"):
        scripts.own_runner().run("", Limits())


def test_a_reader_that_leaves_changes_nothing_and_no_process_sees_a_gpu(tmp_path):
    (tmp_path / "gpus.py").write_text("import os\nassert os.environ['CUDA_VISIBLE_DEVICES'] == ''")
    arguments = ["run", "--cases", "2", *NEG, "--subclasses", "none", "--plugin", "gpus.py"]
    with start(tmp_path, *arguments, env={**os.environ, "CUDA_VISIBLE_DEVICES": "0"}) as run:
        run.stdout.close()
    assert (run.returncode, summary(tmp_path / "shapefuzz-out")["cases"]) == (0, 2)
    assert scripts.own_runner().run((tmp_path / "gpus.py").read_text(), Limits()).status == 0


def test_a_replay_command_keeps_the_plugin_that_a_later_run_lacks(shapefuzz_cli, tmp_path):
    shapefuzz_cli("run", *plugin(tmp_path, "widens"), "--cases", "3", "--seed", "1")
    out = shapefuzz_cli("run", "--cases", "1", *NEG, "--subclasses", "none").out
    command = next(line for line in out.splitlines() if "replay: " in line)
    assert shapefuzz_cli(*shlex.split(command)[2:]).out.startswith("FAILS")


def test_a_baseline_that_is_a_link_stays_one(tmp_path):
    (tmp_path / "shared.toml").touch()
    (tmp_path / "link.toml").symlink_to("shared.toml")
    extend_baseline(tmp_path / "link.toml", [a_report(id="a")])
    assert ((tmp_path / "link.toml").is_symlink(), "a" in read_baseline(tmp_path / "shared.toml")) == (True, True)


def test_upserts_name_their_columns_as_sqlite_before_3_35_demands(tmp_path):
    statements = []
    with open_store(tmp_path, write=True) as store:
        store.sql.set_trace_callback(statements.append)
        store.add_counts(Counter({("probes",): 2}))
        store.absorb_counts(store)
        assert store.counts()["probes",] == 2
    assert {text.partition("ON CONFLICT ")[2][0] for text in statements if "ON CONFLICT" in text} == {"("}


def test_the_nightly_run_publishes_no_stale_report_and_tox_waits_for_the_new(tmp_path):
    before_fuzzing = (ROOT / ".github/workflows/nightly.yml").read_text().partition("name: Fuzz")[0]
    (tmp_path / "shapefuzz-out").mkdir()
    for name in ("summary.md", "summary.json", "junit.xml", "report.html", "campaign.sqlite"):
        (tmp_path / "shapefuzz-out" / name).touch()
    command = next(line for line in before_fuzzing.splitlines() if "run: rm " in line).partition("run: ")[2]
    subprocess.run(["bash", "-c", command], cwd=tmp_path, check=True)
    assert os.listdir(tmp_path / "shapefuzz-out") == ["campaign.sqlite"]
    tox = configparser.ConfigParser()
    tox.read(ROOT / "tox.ini")
    assert tox.getfloat("testenv", "interrupt_timeout") >= 10


def test_a_severe_finding_that_was_never_triaged_is_no_pass(shapefuzz_cli, tmp_path):
    (tmp_path / "idle.py").write_text(
        "from shapefuzz.campaign.triaging.queue import TriageQueue\nTriageQueue.take = lambda *_: None"
    )
    ran = shapefuzz_cli("run", *plugin(tmp_path, "widens"), "--plugin", "idle.py", "--cases", "3", "--seed", "1")
    assert (ran.status, "await triage" in ran.out) == (2, True), ran.out


def test_a_run_refuses_a_full_temporary_folder(shapefuzz_cli, tmp_path):
    (tmp_path / "full.py").write_text("from shapefuzz.process import canary\ncanary._MEGABYTES_OF_DISK = 1 << 40")
    ran = shapefuzz_cli("run", "--cases", "2", *NEG, "--plugin", "full.py")
    assert (ran.status, "the disk of" in ran.err) == (2, True), ran.err


def test_a_recheck_that_is_cut_off_is_not_the_stored_crash(tmp_path, monkeypatch):
    def hangs(executor, case, stated):
        return Replayed("FAILS", "", case, death("hang", Side("trace", "fake.static", case.inputs)))

    monkeypatch.setattr(triage_jobs, "replay_case", hangs)
    sent = []
    RecheckJob(Settings(tmp_path, 0, 60), (("stored", catalogue()["item-of-complex"].case),))(sent.append)
    assert not any(isinstance(message, Rechecked) for message in sent)


@pytest.mark.parametrize(
    ("severity", "fail_on", "waits"),
    [("crash", "wrong", True), ("lenient", "crash", False), ("lenient", "lenient", True)],
)
def test_what_a_run_on_other_paths_leaves_without_triage_is_no_pass(severity, fail_on, waits, tmp_path):
    signature = Signature("errors", "inductor", "error", Severity(severity), "neg", None, "")
    with open_store(tmp_path, write=True) as store:
        store.add_case(1)
        store.put_note("torch", "2")
        queue = TriageQueue(store, "2", Settings(tmp_path, 0, scope=Scope(("real", "fake"))))
        queue.add_changed(UnreducedFinding(signature, catalogue()["item-of-complex"].case))
        assert not queue.waiting
        assert results_of(store, fail_on=Severity(fail_on)).exit_status == (2 if waits else 0)


def test_a_flaky_report_does_not_replace_a_confirmed_one(tmp_path):
    confirmed = a_report(state="confirmed")
    with open_store(tmp_path, write=True) as store:
        store.put_finding(Stored(confirmed, "", "", "2"))
        flaky = Triaged(confirmed.id, replace(confirmed, state="flaky"))
        Findings(Settings(tmp_path, 0), store, {}).note_triaged(flaky, is_severe=True)
        assert store.findings()[confirmed.id].report.state == "confirmed"


def test_a_finding_keeps_its_own_plugins_when_a_later_run_has_others(tmp_path):
    with open_store(tmp_path, write=True) as store:
        store.put_finding(Stored(a_report(), "", "", "2"))
        store.put_note("plugins", ["later.py"])
    with open_store(tmp_path, write=True) as store:
        assert [stored.report.plugins for stored in Findings(Settings(tmp_path, 0), store, {}).stored.values()] == [()]


def test_under_against_a_finding_is_new_only_once_its_script_has_passed_there(tmp_path, monkeypatch):
    monkeypatch.setattr(coordinator, "release_under", lambda *_: "older")
    report = a_report(state="confirmed")
    with open_store(tmp_path, write=True) as store:
        store.put_finding(Stored(report, "", "", "2", fixed=True))
        campaign = coordinator.Campaign(Settings(tmp_path, 0, against=Interpreter("older")), store, {}, [])
        campaign._receive(None, Rechecked(report.id, (SimpleNamespace(key="case"), None)))
        campaign._save()
        assert [type(job) for job in campaign.scheduler.retries] == [CompareJob]
        assert [entry.status for entry in results_of(store).entries] == ["not comparable"]


def test_the_stricter_threshold_holds_in_a_merge(tmp_path):
    for name in ("wrong", "lenient"):
        with open_store(tmp_path / name, write=True) as store:
            store.put_note("fail_on", name)
    sources = [tmp_path / "wrong", tmp_path / "lenient"]
    assert merge(sources, tmp_path / "a").fail_on == merge(sources[::-1], tmp_path / "b").fail_on == "lenient"


def test_reduce_does_not_replace_a_file_of_the_user(shapefuzz_cli, tmp_path):
    (tmp_path / "test.py").write_text("mine")
    ran = shapefuzz_cli("reduce", ROOT / "reports/known/loss-dtype.json", "--out", ".")
    assert (ran.status, "would be replaced" in ran.err, (tmp_path / "test.py").read_text()) == (2, True, "mine")


def test_show_and_compare_read_the_folder_that_the_project_names(shapefuzz_cli, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.shapefuzz]\nout = "elsewhere"')
    assert "elsewhere" in shapefuzz_cli("show").err
    assert "elsewhere" in shapefuzz_cli("compare", "--python", "a", "--python", "b").err


def test_what_was_left_without_triage_and_has_been_fixed_since_is_not_flaky(shapefuzz_cli, tmp_path):
    (tmp_path / "idle.py").write_text(
        "from shapefuzz.campaign.triaging.queue import TriageQueue\nTriageQueue.take = lambda *_: None"
    )
    signature = Signature("sources", "fake", "error", Severity.CRASH, "neg", None, "")
    with open_store(tmp_path / "shapefuzz-out", write=True) as store:
        store.put_unreduced(
            "key", torch.__version__, UnreducedFinding(signature, case_json([tensor("x0", 2)], "v0 = x0.neg()"))
        )
    arguments = ["run", "--cases", "1", *NEG, "--subclasses", "none"]
    assert (shapefuzz_cli(*arguments, "--plugin", "idle.py").status, shapefuzz_cli(*arguments).status) == (2, 0)
