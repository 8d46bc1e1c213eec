"""What was asked for and not done is no pass, and every report says the same of a run."""

import json
from xml.etree import ElementTree

import pytest
from making import a_report, case, tensor

from shapefuzz.campaign.messages import statistics_of
from shapefuzz.oracles.finding import Severity
from shapefuzz.oracles.judge import judge
from shapefuzz.reports.formats.files import write_reports
from shapefuzz.reports.formats.terminal import console, print_results
from shapefuzz.reports.results import Entry, Results


def results_with(folder, *findings):
    entries = [
        Entry(a_report(id=f"id{number}", severity=Severity(severity)), status)
        for number, (status, severity) in enumerate(findings)
    ]
    return Results(folder, "2.13.0", entries=entries)


def pages(results, capsys):
    write_reports(results)
    print_results(console(), results)
    files = [(results.folder / name).read_text() for name in ("summary.md", "report.html")]
    return [page.replace("&#39;", "'") for page in (capsys.readouterr().out, *files)]


@pytest.mark.parametrize("status", ["flaky", "not comparable"])
def test_a_severe_finding_that_was_not_decided_makes_the_run_incomplete(status, tmp_path, capsys):
    results = results_with(tmp_path, (status, "lenient"), (status, "crash"))
    assert (results.exit_status, results.verdict) == (2, "incomplete")
    assert all("Incomplete: id1 " in page and "Incomplete: id0" not in page for page in pages(results, capsys))
    assert len(json.loads((tmp_path / "summary.json").read_text())["unproved"]) == 1
    assert ElementTree.parse(tmp_path / "junit.xml").find("testsuite").get("errors") == "1"
    assert results_with(tmp_path, (status, "lenient"), ("accepted", "crash")).exit_status == 0
    assert results_with(tmp_path, (status, "crash"), ("new", "crash")).exit_status == 1


@pytest.mark.parametrize(
    ("findings", "counts", "conclusion"),
    [
        ([("new", "lenient")], "1 milder than 'crash'", "nothing new"),
        ([("new", "wrong"), ("new", "cosmetic"), ("known", "wrong")], "1 new, 1 milder than 'crash', 1 known", "1 new"),
        ([("new", "wrong"), ("came back", "crash")], "2 new (1 came back)", "2 new"),
    ],
)
def test_the_counts_agree_with_the_conclusion(findings, counts, conclusion, tmp_path, capsys):
    for page in pages(results_with(tmp_path, *findings), capsys):
        assert f"Findings: {counts}." in page
        assert f"{conclusion} at or above 'crash'" in page
    assert json.loads((tmp_path / "summary.json").read_text())["verdict"] == conclusion


@pytest.mark.parametrize(("columns", "compared"), [(2, 1), (3, 0)])
def test_an_op_counts_as_compared_only_where_eager_took_it(columns, compared):
    verdict = judge(case([tensor("x0", 2, columns)], "v0 = x0.mm(x0)", variant="fake.static"), probing=False)
    assert statistics_of("tensor", verdict)["op by path", "mm", "fake"] == compared


@pytest.mark.parametrize(
    "option", ["--against", "--scheduler", "--backend", "--baseline", "--diff", "--out", "--plugin"]
)
def test_an_empty_option_is_refused(option, shapefuzz_cli):
    ran = shapefuzz_cli("run", "--cases", "1", option, "")
    assert (ran.status, f"'{option}': it is empty" in ran.err) == (2, True), ran.err
