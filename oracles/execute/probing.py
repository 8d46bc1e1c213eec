"""The inputs at which a trace is probed."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import chain, islice
from typing import Any

import torch

from shapefuzz.oracles.readers.symbols import Trace, concrete, symbol_values
from shapefuzz.strategies.draw import in_turns
from shapefuzz.strategies.generate.probes import is_modest, neighbours, with_other_data
from shapefuzz.strategies.input_kinds.layout import resized
from shapefuzz.strategies.model import RAMP, SMALL, Argument, Arguments, Case, Input, Scalar, substitute, tensors_of

PROBES = 38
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


def _special_values(dtype: str) -> list[tuple[float, ...]]:
    """No ties and no zeros; only negatives; small ones; and the values at the edges of the type."""
    distinct = tuple(range(1, 38, 2)) + tuple(range(38, 0, -2))
    if dtype == "bool":
        return [(1,), (0,), (0, 0, 0, 0, 0, 0, 1)]
    if "int" in dtype:
        limits = torch.iinfo(getattr(torch, dtype))
        return [distinct, (limits.max, 1, limits.min, 2, 100), (-1, -7, -3), (100, 127, 90)]
    return [
        distinct,
        (0.5, -0.25, 2.5, 1.5, -3.5),
        (1, math.nan, -2, 3, 0),
        (2, math.inf, -1, 0, -math.inf, 3, -0.0),
        (-1, -7, -3),
        SMALL,
    ]


def with_special_data(call: Arguments) -> Iterator[Arguments]:
    """Indices, masks and the like have values of their own, and keep them."""
    free = [spec for spec in tensors_of(call) if spec.values == RAMP or "float" in spec.dtype]
    for position in range(len(_special_values("float32"))):
        changed = [replace(s, values=_special_values(s.dtype)[position % len(_special_values(s.dtype))]) for s in free]
        yield reduce(substitute, changed, call)
        yield from (substitute(call, spec) for spec in changed[:2])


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
    for name, value in in_turns(*columns):
        try:
            sizes = concrete(tuple(traced), {**values, name: value})
        except (NameError, ArithmeticError):
            continue
        yield tuple(_with_sizes(spec, new) for spec, new in zip(call, sizes, strict=True))


def _with_sizes(spec: Argument, sizes: tuple[int, ...]) -> Argument:
    if isinstance(spec, Input):
        return resized(spec, list(map(int, sizes)))
    return replace(spec, value=int(sizes[0])) if isinstance(spec, Scalar) else spec
