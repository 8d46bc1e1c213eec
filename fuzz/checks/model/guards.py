"""The conditions on sizes that a trace relies on, each with the line of the model that it comes from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import sympy
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from shapefuzz.checks.model.search.dims import Axis, Dim, size_at
from shapefuzz.checks.model.search.inputs import Call
from shapefuzz.checks.model.sites import Site
from shapefuzz.checks.model.subject import Subject
from shapefuzz.oracles.readers.symbols import hints_of, source_name


@dataclass
class Guard:
    """`pins` is the dim that it fixes at one size, if it does."""

    expr: Any
    axes: dict[Any, Axis]
    text: str
    site: Site
    pins: Dim | None

    def holds_at(self, call: Call) -> bool:
        try:
            return bool(self.expr.subs({symbol: size_at(call, axis) for symbol, axis in self.axes.items()}))
        except (ZeroDivisionError, TypeError):
            return False


def _axes_of_symbols(env: Any, subject: Subject, dims: list[Dim], call: Call) -> dict[Any, Axis]:
    """A symbol's source gives its dim and its argument's name, and the trace's example gives its size."""
    hints = hints_of(env)
    free = sorted({axis for dim in dims for axis in dim.axes})
    found: dict[Any, Axis] = {}
    for symbol, sources in env.var_to_sources.items():
        source = sources[0] if sources else None
        name = "" if source is None else source_name(source)
        if source is None or ".stride()" in name or ".storage_offset()" in name:
            continue
        dim = source.idx if ".size()" in name else 0
        fitting = [axis for axis in free if axis[1] == dim and size_at(call, axis) == hints.get(symbol)]
        named = [axis for axis in fitting if f"'{subject.inputs.leaves[axis[0]].name}'" in name]
        if fitting:
            found[symbol] = (named or fitting)[0]
            free.remove(found[symbol])
    return found


def _guard(expr: Any, axes: dict[Any, Axis], site: Site, subject: Subject, dims: list[Dim]) -> Guard:
    axes = {symbol: axes[symbol] for symbol in expr.free_symbols}
    owners = {symbol: next(dim for dim in dims if axis in dim.axes) for symbol, axis in axes.items()}
    names = {}
    for symbol, (position, dim) in axes.items():
        leaf = subject.inputs.leaves[position]
        names[symbol] = sympy.Symbol(leaf.name if leaf.is_int else f"{leaf.name}.size({dim})")
    is_relation = isinstance(expr, sympy.Rel)
    text = f"{expr.lhs.xreplace(names)} {expr.rel_op} {expr.rhs.xreplace(names)}" if is_relation else str(expr)
    is_linear = is_relation and (expr.lhs - expr.rhs).is_polynomial()
    pins = next(iter(owners.values())) if isinstance(expr, sympy.Eq) and len(axes) == 1 and is_linear else None
    return Guard(expr, axes, text, site, pins)


@contextmanager
def watching(subject: Subject, dims: list[Dim], call: Call, guards: list[Guard]) -> Iterator[None]:
    """Adds the guards that are made meanwhile. torch keeps just one frame of each, and none once an export fails."""
    seen: list[tuple[Any, Any, Site]] = []
    log = ShapeEnv._log_guard

    def watched(env: ShapeEnv, prefix: str, expr: Any, *args: Any, **kwargs: Any) -> None:
        if "suppressed" not in prefix:
            seen.append((env, expr, subject.sites.here()))
        log(env, prefix, expr, *args, **kwargs)

    try:
        with patch.object(ShapeEnv, "_log_guard", watched):
            yield
    finally:
        axes = {env: _axes_of_symbols(env, subject, dims, call) for env in {env for env, _, _ in seen}}
        for env, expr, site in seen:
            if expr.free_symbols and expr.free_symbols <= axes[env].keys():
                guard = _guard(expr, axes[env], site, subject, dims)
                if guard.holds_at(call):
                    guards.append(guard)
