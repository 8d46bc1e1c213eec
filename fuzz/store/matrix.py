"""The verdict of each cell on each of its paths, by build of torch."""

import hashlib
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from shapefuzz.reports.results import MatrixTable, Square
from shapefuzz.strategies.cells.cell import TARGETS, Cell

AGREES, NO_VERDICT = "agrees", "no verdict"


def _short(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:12]


class Matrix:
    """A finding is known here by its key in the triage queue, which triage later gives an id."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.sql = connection

    def put(self, build: str, cell: Cell, path: str, outcome: str, reason_or_key: str) -> None:
        detail = reason_or_key if outcome in (AGREES, NO_VERDICT) else _short(reason_or_key)
        row = (build, *cell, path, str(outcome), str(detail))
        self.sql.execute("INSERT OR REPLACE INTO cells VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def put_id(self, key: str, identifier: str) -> None:
        self.sql.execute("INSERT OR REPLACE INTO triaged VALUES (?, ?)", (_short(key), identifier))

    def rows(self, build: str) -> Iterator[tuple[Cell, str]]:
        """Each cell with a path on which it has run."""
        query = "SELECT op, dtype, form, inputs, target, path FROM cells WHERE build = ?"
        return ((Cell(*cell), path) for *cell, path in self.sql.execute(query, (build,)))

    def absorb(self, other: "Matrix") -> None:
        for table, width in (("cells", 9), ("triaged", 2)):
            rows = other.sql.execute(f"SELECT * FROM {table}")
            self.sql.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * width)})", rows)

    def table(self, plan: Mapping[str, Any]) -> MatrixTable:
        """`plan` has the build, the ops and the columns of the last run."""
        query = """
            SELECT op, dtype, target, path, outcome,
                CASE WHEN outcome IN (?, ?) THEN detail ELSE coalesce(id, '') END AS said, count(*)
            FROM cells LEFT JOIN triaged ON key = detail WHERE build = ? GROUP BY op, dtype, target, path, outcome, said
        """
        counts: Counter[tuple[str, str, str, str, str]] = Counter()
        for op, dtype, target, path, outcome, detail, n in self.sql.execute(query, (AGREES, NO_VERDICT, plan["build"])):
            counts[op, dtype, TARGETS[target].column(path) if target in TARGETS else target, outcome, detail] += n
        return MatrixTable(plan["ops"], plan["columns"], [Square(*key, count) for key, count in counts.items()])
