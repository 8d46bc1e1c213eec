"""What torch did in a run, in terms coarse enough that a new one is worth keeping a case for."""

from collections.abc import Iterator
from typing import Any

from torch._subclasses.fake_tensor import FakeTensorMode

from shapefuzz.oracles.readers import SYMBOLIC, numbers_in


def _form(expr: Any, depth: int = 2) -> str:
    if expr.is_Number:
        return "-c" if expr.is_negative else "c"
    if expr.is_Symbol:
        return str(expr.name[0])
    parts = sorted({_form(part, depth - 1) for part in expr.args}) if depth > 1 else []
    return f"{type(expr).__name__}({','.join(parts)})"


def behaviours(env: Any, results: Any = ()) -> Iterator[str]:
    """The forms of guards, run-time asserts, replacements and result sizes, and why the cache was bypassed."""
    expressions = {
        "guard": [guard.expr for guard in env.guards],
        "assert": [check.expr for checks in env.deferred_runtime_asserts.values() for check in checks],
        "replacement": list(env.replacements.values()),
        "size": [number.node.expr for number in numbers_in(results) if isinstance(number, SYMBOLIC)],
    }
    yield from (f"{role} {_form(expr)}" for role, found in expressions.items() for expr in found)
    yield from (f"bypass {reason}" for reason in FakeTensorMode.cache_bypasses)
