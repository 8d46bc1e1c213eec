"""The error for anything that a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(ValueError):
    """Bad input. The message is one line that names the cause."""


def unknown(what: str, name: object, known: Iterable[str]) -> UsageError:
    # A strict search is quick, and there are thousands of ops.
    names, typed = sorted(known), str(name)[:80]
    nearest = get_close_matches(typed, names, n=1, cutoff=0.8) or get_close_matches(typed, names, n=1, cutoff=0.3)
    hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
    return UsageError(f"unknown {what} {typed!r}{hint}")


def require_known(what: str, name: object, known: Iterable[str]) -> None:
    names = list(known)
    if name not in names:
        raise unknown(what, name, names)
