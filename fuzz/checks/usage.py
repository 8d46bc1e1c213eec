"""Checks of the arguments that all checks take. Each error says what to write instead."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from shapefuzz.strategies.errors import UsageError


def require_callable(name: str, value: object) -> None:
    if not callable(value):
        raise UsageError(f"{name} must be a function, not a {type(value).__name__}: there is nothing to call")


def require_call(args: object, kwargs: object) -> None:
    if not isinstance(args, tuple | list):
        raise UsageError(f"args must be a tuple of arguments, not a {type(args).__name__}; write (x,) for one")
    if kwargs is not None and not (isinstance(kwargs, Mapping) and all(isinstance(key, str) for key in kwargs)):
        raise UsageError("kwargs must be a dict with the arguments' names as its keys, as in {'mask': mask}")


def copied(value: Any, keeping: Iterable[object] = ()) -> Any:
    try:
        return copy.deepcopy(value, {id(kept): kept for kept in keeping})
    except Exception as error:
        raise UsageError(f"each run gets a copy of the arguments, but copy.deepcopy fails on one: {error}") from error
