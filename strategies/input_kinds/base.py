"""An InputKind: all that the fuzzer has to know about one type of argument."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import Any

from shapefuzz.strategies.model import Argument, Arguments


def fields_as_json(spec: Argument) -> dict[str, Any]:
    data = {f.name: getattr(spec, f.name) for f in fields(spec) if getattr(spec, f.name) != f.default}
    return {key: list(value) if isinstance(value, tuple) else value for key, value in data.items()}


@dataclass(frozen=True)
class InputKind:
    spec: type  # The frozen dataclass that describes such an argument.
    key: str  # A key that only this kind has in JSON.
    prefix: str  # The first letter of its names.
    from_json: Callable[[str, dict[str, Any], Arguments], Argument]  # From its name, its JSON, and earlier arguments.
    source: Callable[[Any, Arguments], str]  # The expression that builds it in a call.
    vary: Callable[[Any, Arguments], Iterable[Arguments]] = lambda spec, call: ()  # The call with each change to it.
    shrink: Callable[[Any], Iterable[Argument]] = lambda spec: ()  # Simpler ones, for reduction to try.
    to_json: Callable[[Any], dict[str, Any]] = fields_as_json
    format: Callable[[Any], int] = lambda spec: 1  # The first format of case files that can hold it.
