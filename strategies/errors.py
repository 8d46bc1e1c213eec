"""The error for anything that a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(ValueError):
    """Bad input. The message is one line that names the cause."""


def unknown(what: str, name: object, known: Iterable[str]) -> UsageError:
    nearest = get_close_matches(str(name)[:80], sorted(known), n=1, cutoff=0.3)
    hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
    return UsageError(f"unknown {what} {str(name)[:80]!r}{hint}")


def require_known(what: str, name: object, known: Iterable[str]) -> None:
    names = list(known)
    if name not in names:
        raise unknown(what, name, names)
