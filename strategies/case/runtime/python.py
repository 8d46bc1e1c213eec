"""The modules and classes that blocks of Python use."""

import collections
import contextlib
import dataclasses
import functools  # noqa: F401
import itertools  # noqa: F401
from collections.abc import Iterator

# Reproducers leave annotations out, so these have none.
Box = dataclasses.make_dataclass("Box", ["value", "other"])
Pair = collections.namedtuple("Pair", ["value", "other"])


class Catching:
    """Notes its entry and its exit in a list, and swallows a KeyError."""

    def __init__(self, log: list[int]) -> None:
        self.log = log

    def __enter__(self) -> int:
        self.log.append(1)
        return len(self.log)

    def __exit__(self, kind: object, error: object, traceback: object) -> bool:
        self.log.append(2 if kind is None else 3)
        return kind is KeyError


@contextlib.contextmanager
def noting(log: list[int]) -> Iterator[int]:
    log.append(4)
    try:
        yield len(log)
    finally:
        log.append(5)
