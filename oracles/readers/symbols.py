"""A trace's symbols: their sources, expressions and values."""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP, statically_known_false, statically_known_true
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.printers import PythonPrinter

from shapefuzz.oracles.readers.tensors import (
    inner_tensors,
)

# `mode`, `args` and `out`; and `graph` where there is one to replay.
Trace = SimpleNamespace
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


@functools.lru_cache(1024)
def code_of(expression: str) -> Any:
    return compile(expression, "<string>", "eval")


def source_name(source: Any) -> str:
    return str(source.name() if callable(source.name) else source.name)


def read_source(source: Any, args: list[Any]) -> Any:
    return eval(code_of(source_name(source)), {"L": {f"t{i}": arg for i, arg in enumerate(args)}})


def symbol_values(trace: Trace, args: list[Any]) -> dict[str, Any]:
    values = {}
    for symbol, sources in trace.mode.shape_env.var_to_sources.items():
        # Guards speak of the inputs themselves, so a view's base is the last resort.
        for source in sorted(sources, key=lambda source: "_base" not in str(source)):
            if not source.is_ephemeral():
                values[symbol.name] = read_source(source, args)
    return values


def numbers_in(tree: Any) -> list[Any]:
    return [n for leaf in tree_leaves(tree) for n in (leaf.shape if torch.is_tensor(leaf) else [leaf])]


def has_symbols(tree: Any) -> bool:
    return any(isinstance(n, SYMBOLIC) and n.node.expr.free_symbols for n in numbers_in(tree))


def has_unbacked_symbols(env: Any) -> bool:
    return any(map(env.is_unbacked_symint, env.var_to_range))


def unbacked_values(trace: Trace, args: list[Any], out: dict[str, Any]) -> dict[str, Any]:
    """The value that each data-dependent symbol has in a real run."""
    pairs = zip(numbers_in([list(trace.args), trace.out]), numbers_in([args, out]), strict=False)
    found = [(str(n.node._expr), real) for n, real in pairs if isinstance(n, SYMBOLIC) and n.node._expr.is_Symbol]
    return {name: real for name, real in reversed(found) if name.startswith(("u", "zuf"))}


def substituted(expr: Any, symbols: dict[str, Any]) -> Any:
    try:
        return eval(str(expr.subs({s: eval(s.name, {}, symbols) for s in expr.free_symbols})), {})
    except (AssertionError, TypeError) as error:
        raise ArithmeticError(f"{expr} is not defined here") from error


@functools.lru_cache(4096)
def as_python(expr: Any) -> Callable[[dict[str, Any]], Any]:
    try:
        return functools.partial(eval, compile(PythonPrinter().doprint(expr), "<expression>", "eval"), SYMPY_INTERP)
    except (TypeError, AssertionError, NotImplementedError, SyntaxError):  # Not every expression can be printed.
        return functools.partial(substituted, expr)


def concrete(value: Any, symbols: dict[str, Any]) -> Any:
    if isinstance(value, tuple):
        return tuple(concrete(item, symbols) for item in value)
    return as_python(value.node.expr)(symbols) if isinstance(value, SYMBOLIC) else value


def hints_of(env: Any) -> Any:
    return env.backed_var_to_val if hasattr(env, "backed_var_to_val") else env.var_to_val


def wrong_sources(trace: Trace, args: list[Any]) -> list[str]:
    """The backed symbols in use that have no Source, or one that does not give their value."""
    env = trace.mode.shape_env
    hints = hints_of(env)
    used = {s for n in numbers_in([trace.args, trace.out]) if isinstance(n, SYMBOLIC) for s in n.node.expr.free_symbols}
    wrong = []
    # The ragged size of a jagged tensor is a token and no number, so no input could give it.
    for symbol in sorted((s for s in used & hints.keys() if hints[s].is_Number), key=str):
        found = [read_source(s, args) for s in env.var_to_sources.get(symbol, []) if not s.is_ephemeral()]
        if set(found) != {hints[symbol]}:
            wrong.append(f"{symbol} is {hints[symbol]}, its sources give {found}")
    bindable = [None if type(fake) is int or inner_tensors(fake) else fake for fake in trace.args]
    bound = env.bind_symbols(bindable, args)
    return wrong + [f"{s} is {hints[s]}, bind_symbols gives {n}" for s, n in bound.items() if hints.get(s, n) != n]


def input_nodes(args: list[Any], tensor: torch.Tensor) -> list[str]:
    """The sizes of the tensor that are the very SymNode of an input's size. A specialised one may be an int."""
    nodes = [n.node for n in numbers_in(args) if has_symbols(n)]
    sizes: dict[str, Any] = {f"size({dim})": size for dim, size in enumerate(tensor.shape) if has_symbols(size)}
    return [name for name, size in sizes.items() if any(size.node is node for node in nodes)]


def foreign_nodes(trace: Trace) -> int:
    return sum(isinstance(n, SYMBOLIC) and n.node.shape_env is not trace.mode.shape_env for n in numbers_in(trace.out))


def expressions(tensor: torch.Tensor) -> tuple[Any, ...]:
    """Sizes, strides, offset and storage bytes, as sympy holds them."""
    numbers = [*tensor.shape, *tensor.stride(), tensor.storage_offset(), tensor.untyped_storage().nbytes()]
    return tuple(n.node.expr if isinstance(n, SYMBOLIC) else n for n in numbers)


def value_range(number: Any) -> tuple[float, float]:
    if not isinstance(number, SYMBOLIC):
        return number, number
    if isinstance(number, torch.SymBool):
        return int(statically_known_true(number)), int(not statically_known_false(number))
    bounds = number.node.shape_env.bound_sympy(number.node.expr)
    return (float(bounds.lower), float(bounds.upper)) if bounds else (float("-inf"), float("inf"))


def roundabout_sizes(recorded: Any) -> list[tuple[str, int]]:
    """Output sizes that are more than a symbol, yet have just the value of the one symbol in them."""
    numbers = numbers_in(recorded.outputs)
    sizes = [n.node for n in numbers if isinstance(n, torch.SymInt) and len(n.node.expr.free_symbols) == 1]
    hints = hints_of(recorded.env)
    return [
        (str(n.expr), n.hint) for n in sizes if not n.expr.is_Symbol and n.hint == hints.get(*n.expr.free_symbols, -1)
    ]


def runtime_asserts(env: Any) -> list[Any]:
    return [check for checks in env.deferred_runtime_asserts.values() for check in checks]


def runtime_assert(trace: Trace, position: int) -> Any:
    env = trace.mode.shape_env
    return env.create_symboolnode(runtime_asserts(env)[position].expr)
