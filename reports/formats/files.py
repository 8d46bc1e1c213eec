"""The files in a campaign's folder."""

import os
from pathlib import Path

from shapefuzz.reports.formats.junit import junit_xml
from shapefuzz.reports.formats.markdown import issue_draft, summary_markdown
from shapefuzz.reports.formats.page import html_page
from shapefuzz.reports.formats.summary import summary_json
from shapefuzz.reports.formats.unit_test import unit_test
from shapefuzz.reports.report import Report
from shapefuzz.reports.results import Event, Finished, Found, Results
from shapefuzz.strategies.case.codec import pretty
from shapefuzz.strategies.errors import UsageError

_REPORTS = {
    "summary.json": summary_json,
    "junit.xml": junit_xml,
    "summary.md": summary_markdown,
    "report.html": html_page,
}


def write_atomically(path: Path, text: str) -> None:
    """A reader, or a run that was killed, never leaves or sees half a file."""
    path = path.resolve()  # A link stays a link.
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_text(text, encoding="utf-8", errors="replace")
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def require_no_other_files(folder: Path) -> None:
    """`write_case` may replace what it wrote before, but not a user's own file of the same name."""
    names = "case.json", "repro.py", "test.py", "issue.md", "public.py"
    present = {name for name in names if (folder / name).exists()}
    if present and not present >= {"case.json", "repro.py", "issue.md"}:
        raise UsageError(f"{folder / min(present)} would be replaced; choose another --out")


def write_case(folder: Path, report: Report, draft: str = "") -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / "case.json", pretty(report.case) + "\n")
    if report.script:
        write_atomically(folder / "repro.py", report.script)
        write_atomically(folder / "test.py", unit_test(report))
        write_atomically(folder / "issue.md", draft or issue_draft(report))
    if report.public_script:
        write_atomically(folder / "public.py", report.public_script)
    else:
        (folder / "public.py").unlink(missing_ok=True)


def write_finding(campaign: Path, report: Report, draft: str = "") -> None:
    write_case(campaign / "findings" / report.id, report, draft)


def write_reports(results: Results) -> None:
    for first, *rest in results.by_cause():
        compared = results.against and first.status in ("new", "came back", "preexisting")
        releases = {f"{results.against} (--against)": first.status == "preexisting"} if compared else {}
        write_finding(results.folder, first.report, issue_draft(first.report, [e.report for e in rest], releases))
        for entry in rest:
            pointer = (
                f"This finding shares its cause, and so [its draft](../{first.report.id}/issue.md), with another.\n"
            )
            write_finding(results.folder, entry.report, pointer)
    for name, render in _REPORTS.items():
        write_atomically(results.folder / name, render(results))


class Files:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __call__(self, event: Event) -> None:
        match event:
            case Found(entry):
                write_finding(self.folder, entry.report)
            case Finished(results):
                write_reports(results)
