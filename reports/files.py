"""The files in a campaign's folder."""

import os
from pathlib import Path

from shapefuzz.reports.results import Entry, Event, Finished, Found, Results
from shapefuzz.reports.summary import summary_json
from shapefuzz.strategies.codec import pretty


def write_atomically(path: Path, text: str) -> None:
    """A reader, or a run that was killed, never leaves or sees half a file."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_text(text, encoding="utf-8", errors="replace")
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_finding(folder: Path, entry: Entry) -> None:
    report = entry.report
    target = folder / "findings" / report.id
    target.mkdir(parents=True, exist_ok=True)
    write_atomically(target / "case.json", pretty(report.case) + "\n")
    if report.script:
        write_atomically(target / "repro.py", report.script)


def write_reports(results: Results) -> None:
    for entry in results.entries:
        write_finding(results.folder, entry)
    write_atomically(results.folder / "summary.json", summary_json(results))


class Files:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __call__(self, event: Event) -> None:
        match event:
            case Found(entry):
                write_finding(self.folder, entry)
            case Finished(results):
                write_reports(results)
