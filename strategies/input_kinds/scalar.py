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

# -20 to 40, in an order that spreads the first few over that range.
_OTHER_VALUES = tuple(23 * step % 61 - 20 for step in range(1, 62))


def _from_json(name: str, data: dict[str, Any], earlier: Arguments) -> Scalar:
    only_keys(data, [f.name for f in fields(Scalar)])
    if not -(1 << 63) <= typed(data["value"], int, f"{name}.value") < 1 << 63:
        raise UsageError(f"{name}.value is beyond the limit of 64 bits")
    return Scalar(name, data["value"])


SCALAR = InputKind(
    Scalar,
    key="value",
    prefix="n",
    from_json=_from_json,
    source=lambda spec, call: str(spec.value),
    vary=lambda spec, call: (substitute(call, replace(spec, value=value)) for value in _OTHER_VALUES),
    shrink=lambda spec: [replace(spec, value=max(-2, min(2, spec.value)))],
)
