import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from xml.etree import ElementTree

import pytest
from making import a_report, case, tensor
from markdown_it import MarkdownIt

from shapefuzz.oracles.failure import RaiseSite
from shapefuzz.oracles.finding import Comparison, Finding, Severity, Side
from shapefuzz.reports.formats.files import write_reports
from shapefuzz.reports.formats.markdown import issue_draft
from shapefuzz.reports.formats.terminal import console, print_results
from shapefuzz.reports.report import Report
from shapefuzz.reports.reproducer import reproducer
from shapefuzz.reports.results import Entry, Results, TimelinePoint

NASTY = "<script>document.title='hit'</script> & ]]> | ``` [red]\x1b\x00 <b>"


@pytest.fixture
def folder(tmp_path):
    entries = [
        Entry(a_report(id="a", severity=Severity.WRONG, title=NASTY, detail=NASTY, actual=NASTY, op=NASTY), "new"),
        Entry(a_report(id="b", severity=Severity.CRASH, known="mm-mixed-dtypes-accepted"), "known"),
        Entry(a_report(id="c"), "new"),
        Entry(a_report(id="d", severity=Severity.CRASH, state="flaky"), "flaky"),
    ]
    counts = Counter({("cases",): 7, ("path", "fake", "ran"): 7, ("reason", "fake", NASTY): 1, ("op", "mm"): 3})
    write_reports(Results(tmp_path, "2.13.0", counts=counts, entries=entries, timeline=[TimelinePoint(1, 7, 4, 2)]))
    return tmp_path


def test_a_report_survives_json():
    report = a_report(paths=(("real", "raises"),))
    assert Report.from_json(json.loads(json.dumps(report.to_json()))) == report


def test_summary_keeps_the_contract(folder):
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["format"], summary["cases"], summary["ops"]) == (1, 7, {"mm": 3})
    assert summary["paths"] == {"fake": {"ran": 7, "inconclusive": 0}}
    assert [(f["id"], f["known"]) for f in summary["findings"]] == [
        ("a", None),
        ("b", "mm-mixed-dtypes-accepted"),
        ("c", None),
    ]
    assert all((folder / f[key]).is_file() for f in summary["findings"] for key in ("case", "reproducer"))


def test_junit_fails_only_what_is_new_and_serious(folder):
    suite = ElementTree.parse(folder / "junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "skipped", "errors")] == ["5", "1", "3", "1"]
    assert "<script>" in suite.find("testcase/failure").text


@pytest.mark.parametrize("name", ["summary.md", "findings/a/issue.md"])
def test_text_stays_text_in_markdown(folder, name):
    html = MarkdownIt("commonmark").enable("table").render((folder / name).read_text())
    assert "&lt;script&gt;" in html
    assert "<script>" not in html
    assert "<b>" not in html


def test_the_page_needs_no_network(folder):
    assert not re.search(r"src=|<link|@import|url\(", (folder / "report.html").read_text())


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
@pytest.mark.parametrize(("filters", "shown"), [("", "abcd"), ("status=new&severity=wrong", "a")])
def test_the_page_filters_in_a_browser(folder, filters, shown):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={folder / 'profile'}",
        f"{(folder / 'report.html').as_uri()}#{filters}",
    ]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    findings = re.findall(r'<details class="finding" id="(\w)"(.*)', dom)
    assert "".join(name for name, rest in findings if 'hidden=""' not in rest) == shown
    assert "<title>shapefuzz on torch" in dom
    assert dom.count("<mark>") == 4


def test_a_script_that_depends_on_hash_order_runs_under_the_seed_that_found_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONHASHSEED", "7")
    subject = case([tensor("x0", 2)], "v0 = x0.t()")
    comparison = Comparison("os.environ['PYTHONHASHSEED']", Side("eager", "real", subject.inputs))
    finding = Finding(
        "sources",
        "fake.static",
        Severity.CRASH,
        "error",
        "v0",
        "",
        "",
        comparison,
        raise_site=RaiseSite("AssertionError"),
    )
    (tmp_path / "repro.py").write_text(reproducer(subject, finding, "title"))
    monkeypatch.setenv("PYTHONHASHSEED", "8")
    done = subprocess.run([sys.executable, tmp_path / "repro.py"], capture_output=True, text=True, check=False)
    assert "error: expected 7, actual None" in done.stderr


def test_the_title_of_a_draft_can_be_pasted_as_it_is():
    assert issue_draft(a_report(title="index_put_: wrong size [dynamic]")).startswith(
        "# index_put_: wrong size [dynamic]\n"
    )


def test_reports_give_the_shares_that_got_no_verdict(tmp_path):
    counts = {("path", "fake", "ran"): 8, ("reason", "fake", "no kernel"): 2, ("outputs", "compared"): 10}
    results = Results(tmp_path, "2", counts=Counter({**counts, ("exempt output", "a tie"): 1}))
    write_reports(results)
    assert json.loads((tmp_path / "summary.json").read_text())["no_verdict"] == {
        "runs": {"total": 8, "share": 0.25, "reasons": {"no kernel": 0.25}},
        "outputs": {"total": 10, "share": 0.1, "reasons": {"a tie": 0.1}},
    }
    assert "10.0% of 10 outputs" in (tmp_path / "report.html").read_text()
    assert "No verdict on 25.0% of 8 runs; no kernel: 25.0%" in printed(results)


def printed(results):
    out = console()
    with out.capture() as captured:
        print_results(out, results)
    return captured.get()


def test_a_cause_gets_one_draft_and_only_what_fails_is_printed_in_full(tmp_path):
    wrong = {"severity": Severity.WRONG, "root_cause": "roll@1", "at_fault": "torch/_refs/__init__.py:roll"}
    entries = [
        Entry(a_report(id="inner", op="flip", internal=True, **wrong), "new"),
        Entry(a_report(id="seen", public_script="public()", seen_as=Severity.CRASH, log="Traceback", **wrong), "new"),
        Entry(a_report(id="mild", title="a mild one"), "new"),
        Entry(a_report(id="old", title="an old one", severity=Severity.WRONG), "known"),
    ]
    results = Results(tmp_path, "2", entries=sorted(entries, key=Entry.rank))
    write_reports(results)
    draft, pointer = ((tmp_path / "findings" / name / "issue.md").read_text() for name in ("seen", "inner"))
    assert all(text in draft for text in ("public()", "Traceback", "__init__.py:roll", "this cause: `flip`"))
    assert "../seen/issue.md" in pointer
    first = json.loads((tmp_path / "summary.json").read_text())["findings"][0]
    assert (first["cause"], first["severity"], first["public_reproducer"]) == (
        "roll@1",
        "crash",
        "findings/seen/public.py",
    )
    assert (tmp_path / "report.html").read_text().count('<section class="cause">') == 3
    out = printed(results)
    assert (out.count("replay: "), "public()" in out, "a mild one" in out) == (1, True, True)
    assert ("an old one" in out, "1 known" in out) == (False, True)
