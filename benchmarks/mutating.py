"""One-token changes to functions of the installed torch. They are made in memory, and never to its files."""

import ast
import gc
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType

import torch

from shapefuzz.aim.source import functions_in, installed

_OTHER_OPERATORS = {
    ast.Eq: [ast.NotEq], ast.NotEq: [ast.Eq], ast.Lt: [ast.LtE, ast.GtE], ast.LtE: [ast.Lt, ast.Gt],
    ast.Gt: [ast.GtE, ast.LtE], ast.GtE: [ast.Gt, ast.Lt], ast.In: [ast.NotIn], ast.NotIn: [ast.In],
    ast.Is: [ast.IsNot], ast.IsNot: [ast.Is], ast.Add: [ast.Sub], ast.Sub: [ast.Add],
}  # fmt: skip
# Each function with its mutated code. A worker puts them in force by importing `mutant_plugin`.
PREPARED = []


def _changes(node):
    """What may take the node's place: a comparison flipped, a bound off by one, an argument or a condition dropped."""
    match node:
        case ast.Compare(left=left, ops=[operator], comparators=rest):
            return [ast.Compare(left, [other()], rest) for other in _OTHER_OPERATORS[type(operator)]]
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub() as operator, right=right):
            return [ast.BinOp(left, other(), right) for other in _OTHER_OPERATORS[type(operator)]]
        case ast.Constant(value=number) if type(number) is int:
            return [ast.Constant(number + 1), ast.Constant(number - 1)]
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return [operand]
        case ast.BoolOp(op=operator, values=values):
            kept = ([value for value in values if value is not dropped] for dropped in values)
            return [ast.BoolOp(operator, rest) if rest[1:] else rest[0] for rest in kept]
        case ast.Call(func=callee, args=args, keywords=keywords):
            return [ast.Call(callee, args, [k for k in keywords if k is not gone]) for gone in keywords if gone.arg]
    return []


def _mutable_nodes(node):
    """Logging, messages and annotations change no result."""
    is_logging = isinstance(node, ast.Call) and ast.unparse(node.func).startswith(("log.", "trace_structured"))
    if not is_logging and not isinstance(node, ast.Raise | ast.JoinedStr | ast.arguments):
        yield from [node] if _changes(node) else []
        for child in ast.iter_child_nodes(node):
            yield from _mutable_nodes(child)


def _codes(code):
    yield (code.co_qualname, code.co_firstlineno), code
    for constant in code.co_consts:
        yield from _codes(constant) if isinstance(constant, CodeType) else ()


@dataclass(frozen=True)
class Mutant:
    """The change number `change` of the mutable node number `position` in the file."""

    file: str
    function: str
    line: int
    position: int
    change: int
    text: str

    def __str__(self):
        return f"{self.file}:{self.line} in {self.function}: {self.text}"

    def prepare(self):
        """Fills PREPARED with the function and those around it. Closures that exist already are among them."""
        path = str(Path(torch.__file__).parents[1] / self.file)  # As code objects have it, with links unresolved.
        tree = ast.parse(installed(self.file).read_bytes())
        old = list(_mutable_nodes(tree))[self.position]
        new = ast.copy_location(_changes(old)[self.change], old)
        old.__class__, old.__dict__ = type(new), vars(new)
        codes = dict(_codes(compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)))
        gc.unfreeze()
        functions = [f for f in gc.get_objects() if type(f) is FunctionType and f.__code__.co_filename == path]
        gc.freeze()
        for function in functions:
            code = function.__code__
            mutated = codes.get((code.co_qualname, code.co_firstlineno))
            is_around = f"{self.function}.".startswith(f"{code.co_qualname}.")
            if is_around and mutated and mutated.co_freevars == code.co_freevars:
                PREPARED.append((function, mutated))
        return bool(PREPARED)


def mutants_in(file, executed_lines):
    """For each place that has any, its mutants."""
    owners = {line: f.name for f in functions_in(file) for lines in f.statements for line in lines}
    places = []
    for position, node in enumerate(_mutable_nodes(ast.parse(installed(file).read_bytes()))):
        if node.lineno in executed_lines and node.lineno in owners:
            texts = (f"`{ast.unparse(node)}` to `{ast.unparse(new)}`" for new in _changes(node))
            place = file, owners[node.lineno], node.lineno, position
            places.append([Mutant(*place, change, text) for change, text in enumerate(texts)])
    return places
