"""Which ops lead to a function of torch, as its source tells: a meta function, decomposition, lowering or rule."""

import ast
from collections.abc import Collection, Sequence
from functools import cache

from shapefuzz.aim.source import Function, functions_in, tree_of
from shapefuzz.strategies.generate.ops.opinfo import LISTINGS
from shapefuzz.strategies.generate.ops.registry import OPS

# A helper with more callers, or an op with more, is on the way of ops of every sort.
_MOST_CALLERS, _MOST_OPS = 12, 40
_DEPTH = 3
_DECOMPOSITIONS = ("torch/_refs/__init__.py", "torch/_decomp/decompositions.py", "torch/_inductor/decomposition.py")
_PREFIXES = ("meta_", "fake_", "pattern.")


def _aten_names(*nodes: ast.AST) -> set[str]:
    parts = (part for node in nodes for part in ast.walk(node) if isinstance(part, ast.Attribute))
    return {part.attr for part in parts if ast.unparse(part.value).rpartition(".")[2] in ("aten", "prims")}


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


@cache
def _statements(file: str) -> list[tuple[ast.stmt, set[str]]]:
    """Those at the top level, each with the names that it uses."""
    return [(statement, _names(statement)) for statement in tree_of(file).body]


def _registered_for(file: str, decorators: Sequence[ast.expr]) -> set[str]:
    """A decorator names its ops, or a table of them at the top level."""
    used = set().union(*map(_names, decorators))
    assignments = (s for s, _ in _statements(file) if isinstance(s, ast.Assign | ast.AnnAssign))
    tables = (s for s in assignments if used & _names(s.targets[0] if isinstance(s, ast.Assign) else s.target))
    return _aten_names(*decorators, *tables)


def _plain(name: str) -> str:
    """One op is `log_sigmoid` in ATen and `logsigmoid` in Python, and `linalg_norm` or `linalg.norm`."""
    for prefix in _PREFIXES:
        name = name.removeprefix(prefix)
    return name.replace("_", "").replace(".", "")


def _served_by(file: str, name: str, depth: int) -> set[str]:
    """What the function is registered for, what it is named after, and what its callers in the file serve."""
    served, callers = {name} if _plain(name) in _ops_by_name() else set(), []
    for statement, names in _statements(file):
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            served |= _registered_for(file, statement.decorator_list) if statement.name == name else set()
            callers += [statement.name] * (name in names and statement.name != name)
        elif name in names:
            served |= _aten_names(statement)
    for caller in callers if depth and len(callers) <= (_MOST_CALLERS if served else _MOST_OPS) else ():
        served |= _served_by(file, caller, depth - 1)
    return served


def _ops_by_name() -> dict[str, set[str]]:
    return _indexed(len(OPS))


@cache
def _indexed(count: int) -> dict[str, set[str]]:
    ops: dict[str, set[str]] = {}
    for op in OPS:
        for name in (op.name, op.name.rpartition(".")[2]):
            ops.setdefault(_plain(name), set()).add(op.name)
    return ops


def ops_calling(aten_names: Collection[str]) -> dict[str, int]:
    """The ops of these names, at a distance of 0. A private or a backward op is reached through those that call it."""
    named = {name: _ops_by_name().get(_plain(name), set()) for name in aten_names}
    found: dict[str, int] = {}
    for name, own in named.items():
        callers = {listing.op for listing in LISTINGS.values() if name in listing.calls and listing.samples}
        found |= dict.fromkeys(callers if len(callers) <= _MOST_CALLERS or not own else (), int(any(named.values())))
    return found | dict.fromkeys(set().union(*named.values()), 0)


def _decomposing_into(aten_names: set[str]) -> set[str]:
    """The aten ops whose decompositions call one of these. That is the only way from a program to a primitive."""
    users = (
        (file, statement.name)
        for file in _DECOMPOSITIONS
        for statement in tree_of(file).body
        if isinstance(statement, ast.FunctionDef) and aten_names & _aten_names(*statement.body)
    )
    return set().union(*(_served_by(file, name, depth=1) for file, name in users))


def ops_served_by(function: Function) -> dict[str, int]:
    """Each with its distance. Empty for a function that ops of every sort lead to."""
    outermost = function.name.partition(".")[0]
    definitions = (f for f in functions_in(function.file) if f"{function.name}.".startswith(f"{f.name}."))
    decorating = _aten_names(*(ast.parse(definition.decorators) for definition in definitions))
    own, served = (decorating | _served_by(function.file, outermost, depth) for depth in (0, _DEPTH))
    # A graph pass names the ops that it looks for. Shared code elsewhere names those that it makes an exception of.
    if not served and function.file.startswith("torch/_inductor/"):
        statements = (node for node in ast.walk(tree_of(function.file)) if isinstance(node, ast.stmt))
        served = _aten_names(*(node for node in statements if node.lineno in function.span))
    ops = {op: distance + bool(own) for op, distance in ops_calling(served).items()} | ops_calling(own)
    if served and not ops:
        ops = ops_calling(_decomposing_into(served))
    return ops if len(ops) <= 4 * _MOST_OPS else {}
