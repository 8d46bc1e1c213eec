"""Which cases reach which functions of torch. Runs add to it, and it is kept in the user's cache folder.

It holds only hints, so one index serves all releases and builds: a function is known by its file and its name.
"""

import cProfile
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from types import CodeType
from typing import Any, NamedTuple

import torch

from shapefuzz.strategies.generate.ops.opinfo import cache_file

# For each function and profile. A newer case takes the place of an older one.
_CASES_KEPT = 4
_SCHEMA = """
CREATE TABLE IF NOT EXISTS cases (digest INTEGER PRIMARY KEY, case_json TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS calls (
    function TEXT, profile TEXT, slot INTEGER, digest INTEGER NOT NULL, PRIMARY KEY (function, profile, slot)
) WITHOUT ROWID;
"""


class Example(NamedTuple):
    """A case as JSON, with the profile that drew it."""

    profile: str
    digest: int
    case: dict[str, Any]


@contextmanager
def functions_called() -> Iterator[set[str]]:
    """Afterwards the set holds each function of torch that ran, as `file:name`."""
    called, folder = set[str](), f"{os.path.dirname(torch.__file__)}/"
    with cProfile.Profile(builtins=False, subcalls=False) as profile:
        yield called
    codes = (row.code for row in profile.getstats() if isinstance(row.code, CodeType))
    in_torch = (code for code in codes if code.co_filename.startswith(folder))
    called.update(f"torch/{code.co_filename.removeprefix(folder)}:{code.co_qualname}" for code in in_torch)


@contextmanager
def _opened() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(cache_file().with_name("index.sqlite"))) as connection, connection:
        connection.executescript(_SCHEMA)
        yield connection


def remember(learnt: Iterable[tuple[Example, Iterable[str]]]) -> None:
    """Each example comes with the functions that it called. An index that is busy or damaged fails no run."""
    with suppress(sqlite3.Error), _opened() as index:
        for (profile, digest, case), functions in learnt:
            index.execute("INSERT OR IGNORE INTO cases VALUES (?, ?)", (digest, json.dumps(case)))
            rows = ((function, profile, digest % _CASES_KEPT, digest) for function in functions)
            index.executemany("INSERT OR REPLACE INTO calls VALUES (?, ?, ?, ?)", rows)
        index.execute("DELETE FROM cases WHERE digest NOT IN (SELECT digest FROM calls)")


def indexed_profiles(files: Iterable[str] = ("torch/",)) -> set[str]:
    """Those with a case that has called a function in one of the files or folders."""
    query = "SELECT DISTINCT profile FROM calls WHERE function BETWEEN ?1 AND ?1 || '~'"
    with suppress(sqlite3.Error), _opened() as index:
        return {profile for file in files for (profile,) in index.execute(query, (file,))}
    return set()


def examples_for(functions: Iterable[str]) -> dict[str, list[Example]]:
    """The cases that have called each function."""
    query = "SELECT profile, digest, case_json FROM calls JOIN cases USING (digest) WHERE function = ?"
    with suppress(sqlite3.Error), _opened() as index:
        return {
            function: [
                Example(profile, digest, json.loads(text))
                for profile, digest, text in index.execute(query, (function,))
            ]
            for function in functions
        }
    return {}
