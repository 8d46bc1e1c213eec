"""Markdown: the summary for CI, and for each finding a draft in the shape of PyTorch's PT2 bug template."""

import re

from shapefuzz.reports.report import Report, comparison_lines, describe, printable
from shapefuzz.reports.results import Results

MOST_SHOWN = 20


def plain(text: str) -> str:
    """Text that Markdown will not take for markup, HTML or a table's edge."""
    return re.sub(r"[\\`*_\[\]<>|#&~!@$]", lambda found: f"&#{ord(found[0])};", " ".join(printable(text).split()))


def title(text: str) -> str:
    """An issue's title field shows entities as they are, and knows only code spans."""
    text = " ".join(printable(text).split())
    has_markup = re.search(r"[\\`*<&~$@#]|\][(\[]|(?<!\w)_", text)
    return f"`{text.replace('`', chr(39))}`" if has_markup else text


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def summary_markdown(results: Results) -> str:
    failing = results.failing
    blocks = [f"## shapefuzz: {results.verdict}", plain(results.headline())]
    blocks += [f"Incomplete: {plain(reason)}." for reason in results.unproved]
    blocks += [fenced(error) for error in results.harness_errors[:1]]
    for entry in failing[:MOST_SHOWN]:
        report = entry.report
        blocks += [f"### {entry.status} {report.severity}: {plain(report.title)}", fenced(describe(report))]
        blocks.append(fenced(results.replay_command(report), "sh"))
    if len(failing) > MOST_SHOWN:
        blocks.append(f"{len(failing) - MOST_SHOWN} more are in report.html.")
    if results.stale_baseline:
        blocks.append("These baseline entries no longer fail: " + plain(", ".join(results.stale_baseline)))
    return "\n\n".join(blocks) + "\n"


def issue_draft(report: Report) -> str:
    rows = [f"| {plain(variant)} | {plain(outcome)} |" for variant, outcome in report.paths]
    blocks = [
        f"# {title(report.title)}",
        "### 🐛 Describe the bug",
        f"Expected {plain(report.expected)}; actual {plain(report.actual)} ({plain(report.aspect)}).",
        "This script exits with 1 while the bug is there, and with 0 once it is fixed.",
        fenced(report.script, "python"),
        *(["\n".join(["| path | result |", "| --- | --- |", *rows])] if rows else []),
        "### Error logs",
        fenced("\n".join(comparison_lines(report))),
        "### Versions",
        fenced(report.environment),
    ]
    return "\n\n".join(blocks) + "\n"
