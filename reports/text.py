"""A finding in plain words, for every report that shows one."""

import re

from shapefuzz.reports.report import Report

# Control characters would be terminal escapes in a log, and are not allowed in XML.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def marked_program(report: Report) -> str:
    lines = report.program.split("\n")
    lines[report.line - 1] += "  # <- diverges"
    return "\n".join([report.inputs, *lines])


def comparison_lines(report: Report) -> list[str]:
    lines = [f"{report.aspect}: expected {report.expected}", f"{' ' * len(report.aspect)}  actual   {report.actual}"]
    lines += report.detail.splitlines()[:3]
    lines += [f"guard: {guard}" for guard in report.guards]
    if report.paths:
        lines.append("paths: " + "; ".join(f"{variant} {outcome}" for variant, outcome in report.paths))
    return lines


def describe(report: Report) -> str:
    return printable("\n".join([marked_program(report), "", *comparison_lines(report)]))
