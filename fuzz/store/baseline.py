"""The baseline: a project's own accepted findings, in a TOML file that people edit and diff."""

import codecs
import json
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shapefuzz.reports.formats.files import write_atomically
from shapefuzz.reports.report import Report
from shapefuzz.reports.text import printable
from shapefuzz.strategies.errors import UsageError, require_known

FORMAT = 1
_HEADER = f"""\
# Findings that this project accepts. Delete an entry to be told of it again. Only `id` is required;
# `case` lets a run notice that the entry no longer fails. With `cause` for `id`, it accepts all findings of that cause.
format = {FORMAT}
"""
_KEYS = ("id", "title", "case", "note", "cause")


@dataclass(frozen=True)
class Accepted:
    """`id` is that of a finding or of a cause."""

    id: str
    case: dict[str, Any] | None = None


def _text(path: Path) -> str:
    try:
        raw = path.read_bytes()
        encoding = "utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
        return raw.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = raw[: error.start].count(b"\n") + 1
        raise UsageError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None


def _entry(data: Any) -> Accepted:
    if not isinstance(data, dict) or not all(isinstance(value, str) for value in data.values()):
        raise UsageError("each [[finding]] holds only strings")
    for key in data:
        require_known("key", key, _KEYS)
    if ("id" in data) == ("cause" in data):
        raise UsageError("each [[finding]] needs an id or a cause, and not both")
    name = data["id" if "id" in data else "cause"].strip()
    if "case" not in data:
        return Accepted(name)
    try:
        case = json.loads(data["case"])
    except (ValueError, RecursionError):
        case = None
    if not isinstance(case, dict):
        raise UsageError(f"the case of {name} is not a JSON object")
    return Accepted(name, case)


def read_baseline(path: Path) -> dict[str, Accepted]:
    text = _text(path)
    try:
        data = tomllib.loads(text)
        version, entries = data.get("format", FORMAT), data.get("finding", [])
        if type(version) is not int:
            raise UsageError(f"format must be a number without quotes, not {version!r}")
        if version > FORMAT:
            raise UsageError(f"format {version!r} is newer than format {FORMAT}; upgrade shapefuzz to read it")
        for key in data:
            require_known("key", key, ("format", "finding"))
        if not isinstance(entries, list):
            raise UsageError("write each entry under [[finding]], with two brackets")
        return {entry.id: entry for entry in map(_entry, entries)}
    except (tomllib.TOMLDecodeError, UsageError) as error:
        raise UsageError(f"{path}: {error}") from None


def extend_baseline(path: Path, reports: Iterable[Report]) -> int:
    """Append the findings that the file lacks, leaving people's edits as they are. Returns how many."""
    present = read_baseline(path) if path.exists() else {}
    text = _text(path).rstrip("\n") + "\n" if path.exists() else _HEADER
    added = sorted(
        (report for report in reports if not report.names & present.keys()),
        key=lambda report: report.id,
    )
    for report in added:
        rows = [f"id = {json.dumps(report.id)}", f"title = {json.dumps(printable(report.title), ensure_ascii=False)}"]
        text += "\n".join(["\n[[finding]]", *rows, f"case = '''{json.dumps(report.case)}'''\n"])
    write_atomically(path, text)
    return len(added)
