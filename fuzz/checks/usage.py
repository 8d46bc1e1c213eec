"""Checks of the arguments that all checks take. Each error says what to write instead."""

import copy
import inspect
import math
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from shapefuzz.strategies.availability import require_backend
from shapefuzz.strategies.errors import UsageError, require_known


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


def require_time(time: object) -> None:
    if time is not None and not (isinstance(time, int | float) and 0 < time < math.inf):
        raise UsageError(f"time must be a positive number of seconds, as in time=60, not {time!r}")


def tolerances_of(rtol: Any, atol: Any) -> tuple[float, float] | None:
    for name, value in (("rtol", rtol), ("atol", atol)):
        if value is not None and not (isinstance(value, int | float) and 0 <= value < math.inf):
            raise UsageError(f"{name} must be a number of 0 or more, as in {name}=0.01, not {value!r}")
    return None if rtol is None and atol is None else (float(rtol or 0), float(atol or 0))


def require_compile_options(options: object) -> None:
    if not isinstance(options, Mapping):
        raise UsageError("compile must be a dict of torch.compile's arguments, as in compile={'fullgraph': True}")
    for name in options:
        require_known("argument of torch.compile", name, list(inspect.signature(torch.compile).parameters)[1:])
    if options.get("disable"):
        raise UsageError("with disable=True nothing is compiled, so there is nothing to check")
    if isinstance(options.get("backend"), str):
        require_backend(options["backend"])
    try:
        torch.compile(lambda: None, **options)
    except (RuntimeError, TypeError) as error:
        raise UsageError(f"torch.compile refuses these arguments: {str(error)[:200]}") from None
