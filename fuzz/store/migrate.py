"""Bringing a store of an older format up to date."""

import sqlite3

# The tables that each format has added.
_ADDED = {
    2: (
        "cells (build, op, dtype, form, inputs, target, path, outcome NOT NULL, detail NOT NULL,"
        " PRIMARY KEY (build, op, dtype, form, inputs, target, path)) WITHOUT ROWID",
        "triaged (key TEXT PRIMARY KEY, id TEXT NOT NULL) WITHOUT ROWID",
    )
}


def migrate(connection: sqlite3.Connection, for_good: bool) -> None:
    """A store that is only read stays as it is, so the release that wrote it can still open it."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    for later in (later for later in _ADDED if later > version):
        steps = [f"CREATE {'' if for_good else 'TEMP '}TABLE {table}" for table in _ADDED[later]]
        steps += [f"PRAGMA user_version = {later}"] * for_good
        connection.executescript(";".join(["BEGIN", *steps, "COMMIT"]))
