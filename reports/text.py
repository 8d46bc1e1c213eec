"""A report's parts as text that is safe to print and to share."""

import re
from pathlib import Path

import torch

from shapefuzz.reports.report import Report

_LONGEST_LOG = 40_000


# Control characters would be terminal escapes in a log, and are not allowed in XML.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def portable(log: str) -> str:
    """A script's output without the folders of this machine. A long one keeps its two ends."""
    log = re.sub(r'"[^"\n]*/repro\.py"', '"repro.py"', log.replace(f"{Path(torch.__file__).parents[1]}/", ""))
    # The frames above the script's own are those of the process that ran it.
    log = re.sub(r'  File "([^"\n]*script_server\.py|<frozen runpy>)".*\n(    .*\n)*', "", log)
    return log if len(log) <= _LONGEST_LOG else f"{log[: _LONGEST_LOG // 2]}\n...\n{log[-_LONGEST_LOG // 2 :]}"


def marked_program(report: Report) -> str:
    lines = report.program.split("\n")
    lines[report.line - 1] += "  # <- diverges"
    return "\n".join([report.inputs, *lines])


def comparison_lines(report: Report) -> list[str]:
    lines = [f"{report.aspect}: expected {report.expected}", f"{' ' * len(report.aspect)}  actual   {report.actual}"]
    lines += report.detail.splitlines()[:3]
    lines += [f"guard: {guard}" for guard in report.guards]
    if report.at_fault:
        lines.append(f"at fault: {report.at_fault}")
    if report.paths:
        lines.append("paths: " + "; ".join(f"{variant} {outcome}" for variant, outcome in report.paths))
    return lines


def describe(report: Report) -> str:
    return printable("\n".join([marked_program(report), "", *comparison_lines(report)]))
