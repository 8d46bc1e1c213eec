"""Python ints as arguments."""

from dataclasses import fields, replace
from typing import Any

from shapefuzz.strategies.errors import UsageError, only_keys, typed
from shapefuzz.strategies.input_kinds.base import InputKind
from shapefuzz.strategies.model import (
    Arguments,
    Scalar,
    substitute,
)


def _from_json(name: str, data: dict[str, Any], earlier: Arguments) -> Scalar:
    only_keys(data, [f.name for f in fields(Scalar)])
    if abs(typed(data["value"], int, f"{name}.value")) >= 1 << 63:
        raise UsageError(f"{name}.value is beyond the limit of 64 bits")
    return Scalar(name, data["value"])


SCALAR = InputKind(
    Scalar,
    key="value",
    prefix="n",
    from_json=_from_json,
    source=lambda spec, call: str(spec.value),
    vary=lambda rng, spec, call: substitute(call, replace(spec, value=rng.randint(-20, 40))),
    shrink=lambda spec: [replace(spec, value=max(-2, min(2, spec.value)))],
)
