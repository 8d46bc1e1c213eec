"""The error for anything that a user can put right, and the checks of names and JSON fields that raise it."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, TypeVar


class UsageError(ValueError):
    """Bad input. The message is one line that names the cause."""


class UnknownName(UsageError):
    """The hint is worked out only when it is read, since that takes long among thousands of ops."""

    def __init__(self, what: str, name: object, known: Iterable[str]) -> None:
        super().__init__(what, str(name)[:80], tuple(known))

    def __str__(self) -> str:
        what, typed, names = self.args
        nearest = get_close_matches(typed, names, n=1, cutoff=0.8) or get_close_matches(typed, names, n=1, cutoff=0.3)
        hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
        return f"unknown {what} {typed!r}{hint}"


def require_known(what: str, name: object, known: Iterable[str]) -> None:
    names = list(known)
    if name not in names:
        raise UnknownName(what, name, names)


T = TypeVar("T")


def typed(value: Any, kind: type[T], what: str) -> T:
    if type(value) is not kind:
        found = "missing" if value is None else f"{type(value).__name__} {str(value)[:30]!r}"
        raise UsageError(f"{what} must be of type {kind.__name__}, but is {found}")
    return value


def list_of(value: Any, kind: type[T], what: str, limit: int) -> tuple[T, ...]:
    if len(typed(value, list, what)) > limit:
        raise UsageError(f"{what} has {len(value)} entries; the limit is {limit}")
    return tuple(typed(item, kind, f"each of {what}") for item in value)


def known_names(value: Any, what: str, known: tuple[str, ...] | list[str], limit: int) -> tuple[str, ...]:
    names = list_of(value, str, f"{what}s", limit)
    for name in names:
        require_known(what, name, known)
    return names


def only_keys(data: dict[str, Any], keys: list[str]) -> None:
    for key in data:
        require_known("key", key, keys)
