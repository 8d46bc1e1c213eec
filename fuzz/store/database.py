"""A campaign's folder: an SQLite store of findings, triage queue, coverage and counts, held by one run at a time."""

import fcntl
import json
import os
import sqlite3
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from shapefuzz.oracles.signature import Signature
from shapefuzz.reports.report import Report
from shapefuzz.reports.results import STORE_FILE, Counts, TimelinePoint
from shapefuzz.store.matrix import Matrix
from shapefuzz.store.migrate import migrate
from shapefuzz.strategies.errors import UsageError
from shapefuzz.triage.unreduced import UnreducedFinding

FORMAT = 2
_APPLICATION_ID = 0x7366757A

# Format 1. A new store is migrated from it like any other.
_SCHEMA = f"""
BEGIN;
CREATE TABLE cases (digest INTEGER PRIMARY KEY);
CREATE TABLE counts (run TEXT, key TEXT, n INTEGER NOT NULL, PRIMARY KEY (run, key));
CREATE TABLE buckets (
    bucket TEXT, torch TEXT, seen INTEGER NOT NULL, triaged INTEGER NOT NULL, sighting TEXT,
    PRIMARY KEY (bucket, torch)
);
CREATE TABLE findings (
    id TEXT PRIMARY KEY, report TEXT NOT NULL, first_seen TEXT NOT NULL, last_seen TEXT NOT NULL,
    torch TEXT NOT NULL, fixed INTEGER NOT NULL
);
CREATE TABLE features (torch TEXT, feature TEXT, PRIMARY KEY (torch, feature)) WITHOUT ROWID;
CREATE TABLE corpus (topic TEXT, digest INTEGER, kind TEXT NOT NULL, case_json TEXT NOT NULL, UNIQUE (topic, digest));
CREATE TABLE timeline (cpu_seconds REAL, cases INTEGER, findings INTEGER, covered INTEGER);
CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = 1;
COMMIT;
"""
# SQLite before 3.35 has to be told which columns conflict.
_PUT_COUNT = "INSERT INTO counts VALUES (?, ?, ?) ON CONFLICT (run, key) DO UPDATE SET n ="


@dataclass(frozen=True)
class Stored:
    """`torch` is the release that it was last checked on, and `fixed` says that it passed there."""

    report: Report
    first_seen: str
    last_seen: str
    torch: str
    fixed: bool = False


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def size_of(unreduced: UnreducedFinding) -> tuple[int, str]:
    """Ties are broken by content, so the choice does not depend on which worker was faster."""
    return len(unreduced.case["steps"]), json.dumps(unreduced.case)


def _unreduced(text: str) -> UnreducedFinding:
    data = json.loads(text)
    signature = Signature.from_stored(data["symptom"], data["traits"])
    return UnreducedFinding(signature, data["case"], tuple(data["earlier"]), data.get("sliced"))


def _as_text(unreduced: UnreducedFinding) -> str:
    signature = {"symptom": unreduced.signature.stored, "traits": unreduced.signature.traits}
    return json.dumps({**signature, "case": unreduced.case, "earlier": unreduced.earlier, "sliced": unreduced.sliced})


class Store:
    """Writes become durable at `commit`."""

    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self.folder, self.sql = folder, connection
        self.run, self.matrix = uuid.uuid4().hex, Matrix(connection)

    def commit(self) -> None:
        self.sql.commit()

    def add_case(self, digest: int) -> bool:
        """Whether the case is new to this campaign."""
        return self.sql.execute("INSERT OR IGNORE INTO cases VALUES (?)", (digest,)).rowcount == 1

    def digests(self) -> list[int]:
        return [digest for (digest,) in self.sql.execute("SELECT digest FROM cases")]

    def add_counts(self, counts: Counts) -> None:
        rows = [(self.run, json.dumps(key), n) for key, n in counts.items()]
        self.sql.executemany(f"{_PUT_COUNT} n + excluded.n", rows)

    def absorb_counts(self, other: "Store") -> None:
        """Counts are kept per run, so a run that both stores hold is counted once."""
        self.sql.executemany(f"{_PUT_COUNT} max(n, excluded.n)", other.sql.execute("SELECT run, key, n FROM counts"))

    def counts(self) -> Counts:
        rows = self.sql.execute("SELECT key, sum(n) FROM counts GROUP BY key")
        counts = Counter({tuple(json.loads(key)): n for key, n in rows})
        counts["cases",] = self.sql.execute("SELECT count(*) FROM cases").fetchone()[0]
        return counts

    def counts_under(self, *prefix: str) -> Counts:
        return Counter({key[len(prefix) :]: n for key, n in self.counts().items() if key[: len(prefix)] == prefix})

    def add_arcs(self, torch: str, arcs: Iterable[str]) -> None:
        self.sql.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", ((torch, arc) for arc in arcs))

    def arcs(self, torch: str) -> set[str]:
        query = "SELECT feature FROM features WHERE torch = ? AND feature LIKE 'arc %'"
        return {arc for (arc,) in self.sql.execute(query, (torch,))}

    def absorb_coverage(self, other: "Store") -> None:
        """The first release also kept other features, and a corpus. Nothing reads those, but they stay whole."""
        for table, places in (("features", "?, ?"), ("corpus", "?, ?, ?, ?")):
            rows = other.sql.execute(f"SELECT * FROM {table}")
            self.sql.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({places})", rows)

    def put_unreduced(self, key: str, torch: str, unreduced: UnreducedFinding) -> None:
        self.sql.execute("INSERT OR REPLACE INTO buckets VALUES (?, ?, 1, 0, ?)", (key, torch, _as_text(unreduced)))

    def drop_unreduced(self, key: str, torch: str) -> None:
        self.sql.execute("DELETE FROM buckets WHERE bucket = ? AND torch = ?", (key, torch))

    def unreduced(self) -> dict[tuple[str, str], UnreducedFinding]:
        """Those that await triage, by their key in the queue and their torch release."""
        rows = self.sql.execute("SELECT bucket, torch, sighting FROM buckets WHERE triaged = 0 AND sighting NOT NULL")
        return {(key, torch): _unreduced(text) for key, torch, text in rows}

    def put_finding(self, stored: Stored) -> None:
        report = json.dumps(stored.report.to_json())
        row = (stored.report.id, report, stored.first_seen, stored.last_seen, stored.torch, stored.fixed)
        self.sql.execute("INSERT OR REPLACE INTO findings VALUES (?, ?, ?, ?, ?, ?)", row)

    def findings(self) -> dict[str, Stored]:
        rows = self.sql.execute("SELECT id, report, first_seen, last_seen, torch, fixed FROM findings ORDER BY id")
        of_the_run = {"plugins": self.notes().get("plugins", [])}  # The first release kept them only there.
        return {
            key: Stored(Report.from_json(of_the_run | json.loads(report)), first, last, torch, bool(fixed))
            for key, report, first, last, torch, fixed in rows
        }

    def add_point(self, point: TimelinePoint) -> None:
        self.sql.execute("INSERT INTO timeline VALUES (:cpu_seconds, :cases, :findings, :covered)", asdict(point))

    def timeline(self) -> list[TimelinePoint]:
        return [TimelinePoint(*row) for row in self.sql.execute("SELECT * FROM timeline ORDER BY rowid")]

    def put_note(self, key: str, value: object) -> None:
        self.sql.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (key, json.dumps(value)))

    def notes(self) -> dict[str, Any]:
        """What the last run knew about itself, such as its torch and its seed."""
        return {key: json.loads(value) for key, value in self.sql.execute("SELECT key, value FROM notes")}


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    # A POSIX lock is not inherited by forks and ends with its process, so a killed run leaves none.
    with open(folder / "campaign.lock", "a") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            raise UsageError(f"{folder} is in use by another run; wait for it, or choose another --out") from None
        yield


def _check_format(path: Path, connection: sqlite3.Connection) -> bool:
    """Whether the store has its tables yet."""
    (application,), (version,) = (
        connection.execute(f"PRAGMA {p}").fetchone() for p in ("application_id", "user_version")
    )
    if not application and not connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
        return False
    if application != _APPLICATION_ID:
        raise UsageError(f"{path} is not a shapefuzz store")
    if version > FORMAT:
        raise UsageError(f"{path} has format {version}, newer than format {FORMAT}; upgrade shapefuzz to open it")
    return True


@contextmanager
def open_store(folder: Path, write: bool = False) -> Iterator[Store]:
    """With `write`, the folder is made if need be, and locked."""
    path = folder / STORE_FILE
    try:
        with ExitStack() as stack:
            if write:
                folder.mkdir(parents=True, exist_ok=True)
                if not path.exists() and set(os.listdir(folder)) - {"campaign.lock"}:
                    raise UsageError(f"{folder} holds files that are not a campaign's; choose an empty or new folder")
                stack.enter_context(_locked(folder))
            elif not path.is_file():
                raise UsageError(f"{folder} is not a campaign: it has no {STORE_FILE}")
            connection = stack.enter_context(closing(sqlite3.connect(path, timeout=30)))
            if not _check_format(path, connection):
                if not write or (folder / "summary.json").exists() or (folder / "findings").exists():
                    raise UsageError(f"{path} is empty; restore it, or start again in a new folder")
                connection.executescript(_SCHEMA)
            migrate(connection, for_good=write)
            store = Store(folder, connection)
            for stored in store.findings().values() if write else ():  # With its plugins, before a run notes others.
                store.put_finding(stored)
            yield store
            connection.commit()
    except sqlite3.Error as error:
        raise UsageError(f"{path}: {error}; what was committed before is kept") from error
    except OSError as error:
        raise UsageError(f"{error.filename or folder}: {error.strerror or error}") from error
