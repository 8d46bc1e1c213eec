"""report.html: one page that needs no network."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from shapefuzz.oracles.finding import Severity
from shapefuzz.reports.catalogue import catalogue
from shapefuzz.reports.formats.summary import family_rates
from shapefuzz.reports.results import STATUSES, MatrixTable, Results, Square
from shapefuzz.reports.text import printable
from shapefuzz.strategies.model import VARIANTS

WIDTH, HEIGHT, MOST_POINTS = 400, 110, 300


@dataclass(frozen=True)
class Plot:
    title: str
    points: str
    top: int
    seconds: float


def _plot(results: Results, title: str, measure: str) -> Plot:
    shown = results.timeline[:: max(1, len(results.timeline) // MOST_POINTS)] + results.timeline[-1:]
    series = [(0.0, 0), *((point.cpu_seconds, getattr(point, measure)) for point in shown)]
    seconds, top = max(x for x, _ in series), max(y for _, y in series)
    points = (f"{WIDTH * x / (seconds or 1):.1f},{HEIGHT * (1 - y / (top or 1)):.1f}" for x, y in series)
    return Plot(title, " ".join(points), top, seconds)


def _matrix(table: MatrixTable) -> dict[str, Any]:
    """With what earlier runs of another scope have done on the same build."""
    by_op: dict[str, list[Square]] = {op: [] for op in table.ops}
    for square in table.squares:
        by_op.setdefault(square.op, []).append(square)
    dtypes = {op: sorted({*table.ops.get(op, ()), *(square.dtype for square in by_op[op])}) for op in by_op}
    return {
        "columns": list(dict.fromkeys([*table.columns, *(square.column for square in table.squares)])),
        "dtypes": sorted({dtype for row in dtypes.values() for dtype in row}),
        "rows": [(op, dtypes[op], [square[1:] for square in by_op[op]]) for op in sorted(by_op, key=_letters_first)],
    }


def _letters_first(op: str) -> tuple[bool, str]:
    return op.startswith(("_", "aten.", "pattern.")), op.lower()


def html_page(results: Results) -> str:
    loader = FileSystemLoader(Path(__file__).parent)
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    reports = [entry.report for entry in results.entries]
    coverage = [_plot(results, "Arcs of torch reached", "covered")] if results.coverage else []
    page = templates.get_template("page.html").render(
        results=results,
        catalogue=catalogue(),
        filters={
            "status": [status for status in STATUSES if any(entry.status == status for entry in results.entries)],
            "severity": [str(s) for s in Severity if any(report.shown_severity == s for report in reports)],
            "oracle": sorted({report.oracle for report in reports}),
            "op": sorted({report.op for report in reports}),
        },
        plots=[_plot(results, "Findings", "findings"), _plot(results, "Cases", "cases"), *coverage],
        paths=list(VARIANTS),
        diverging={(report.op, report.path) for report in reports},
        matrix=results.matrix and _matrix(results.matrix),
        families=family_rates(results),
    )
    return printable(page)
