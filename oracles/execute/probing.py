"""The inputs at which a trace is probed, and the forms of expression that it holds."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from torch._subclasses.fake_tensor import FakeTensorMode

from shapefuzz.oracles.readers import SYMBOLIC, Trace, concrete, numbers_in, symbol_values
from shapefuzz.strategies.generate.probes import is_modest, neighbours, with_other_data
from shapefuzz.strategies.input_kinds.layout import resized
from shapefuzz.strategies.model import Argument, Arguments, Case, Scalar

PROBES = 32
_AT_BOUNDARIES = 17


def distinct_probes(case: Case, candidates: Iterator[Arguments], count: int = PROBES) -> list[Arguments]:
    seen = dict.fromkeys(case.calls)
    for call in candidates:
        if len(seen) > count + len(case.probes):
            break
        if call not in seen and is_modest(call, case.inputs):
            seen[call] = None
    return list(seen)[1:]


def probes_for(case: Case, trace: Trace, args: list[Any], has_unbacked: bool) -> list[Arguments]:
    """The case's own probes, inputs around the boundaries of the trace's guards, and general neighbours."""
    data = with_other_data(case.inputs) if has_unbacked else iter(())
    boundaries = islice(_around_guards(case.inputs, trace, args), _AT_BOUNDARIES)
    return distinct_probes(case, chain(islice(data, 8), boundaries, neighbours(case.inputs)))


def _around_guards(call: Arguments, trace: Trace, args: list[Any]) -> Iterator[Arguments]:
    """Move one symbol at a time, and let the sizes that the trace has tied to it follow."""
    env = trace.mode.shape_env
    values = symbol_values(trace, args)
    traced = [tuple(fake.shape) if hasattr(fake, "shape") else (fake,) for fake in trace.args]
    free = {str(s) for sizes in traced for n in sizes if hasattr(n, "node") for s in n.node.expr.free_symbols}
    boundaries: dict[str, list[int]] = {name: [] for name in sorted(free & values.keys())}
    for guard in env.guards:
        literals = [int(digits) for digits in re.findall(r"(?<![\w.])\d{1,2}\b", str(guard.expr))]
        for name in {str(symbol) for symbol in guard.expr.free_symbols} & boundaries.keys():
            nearby = [values[other.name] for other in guard.expr.free_symbols if other.name in values]
            boundaries[name] += [boundary + step for boundary in sorted({*literals, *nearby}) for step in (0, 1, -1)]
    columns = []
    for name, near in boundaries.items():
        now = values[name]
        general = [now - 1, now + 1, 2, 3, now + 2, 2 * now, 2 * now + 1, now + 5, 13, 16, 25]
        columns.append([(name, value) for value in dict.fromkeys([*general[:2], *near, *general]) if value != now])
    for row in range(max(map(len, columns), default=0)):
        for name, value in (column[row] for column in columns if row < len(column)):
            try:
                sizes = concrete(tuple(traced), {**values, name: value})
            except (NameError, ArithmeticError):
                continue
            yield tuple(_with_sizes(spec, new) for spec, new in zip(call, sizes, strict=True))


def _with_sizes(spec: Argument, sizes: tuple[int, ...]) -> Argument:
    return replace(spec, value=int(sizes[0])) if isinstance(spec, Scalar) else resized(spec, list(map(int, sizes)))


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
