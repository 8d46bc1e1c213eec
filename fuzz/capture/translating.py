"""A Python function's own source, in the names that a case uses. So its sizes stay symbolic, and its Python stays."""

import ast
import builtins
import inspect
import linecache
from collections import ChainMap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

from shapefuzz.capture.values import Inputs, NotCaptured, constant, name_of
from shapefuzz.strategies.case.syntax import parse, printed

_MOST_FUNCTIONS = 12
_UNKNOWN = object()
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
# Attributes that a case writes in another way.
_RESPELT = {"ndim": "{}.dim()", "device": "'cpu'", "values": "{}[0]", "indices": "{}[1]", "data": "{}.detach()"}


def _definition(code: CodeType) -> ast.FunctionDef:
    """A lambda becomes a function that returns its body."""
    places = {(line, column) for line, _, column, end in code.co_positions() if line and column is not None and end}
    for node in reversed(list(ast.walk(ast.parse("".join(linecache.getlines(code.co_filename)))))):
        match node:
            case ast.FunctionDef(name, parameters, body, decorators) if name == code.co_name:
                if (decorators[0] if decorators else node).lineno == code.co_firstlineno:
                    return ast.FunctionDef(name, parameters, body, [], None)
            case ast.Lambda(parameters, value) if (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno):
                if (value.lineno, value.col_offset) in places:
                    return ast.FunctionDef("function", parameters, [ast.Return(value)], [], None)
    raise NotCaptured(f"the source of {code.co_name} cannot be found")


def _parts_of(callee: Any) -> tuple[FunctionType, Any]:
    """The Python function that a call runs, and the object that it is bound to."""
    if isinstance(callee, MethodType) and callee.__name__ == "_call_impl":
        callee = callee.__self__
    if isinstance(callee, torch.nn.Module) and any(getattr(callee, hooks) for hooks in _HOOKS):
        raise NotCaptured(f"{type(callee).__name__} has hooks")
    callee = callee.forward if isinstance(callee, torch.nn.Module) else callee
    function, owner = (callee.__func__, callee.__self__) if isinstance(callee, MethodType) else (callee, _UNKNOWN)
    if not isinstance(function, FunctionType):
        raise NotCaptured(f"a case may not call {getattr(callee, '__name__', type(callee).__name__)}")
    return function, owner


@dataclass
class _Program:
    """What the functions of one program share."""

    inputs: Inputs
    numbers: Iterator[int] = field(default_factory=count)
    definitions: list[ast.stmt] = field(default_factory=list)
    names: dict[tuple[int, int], str] = field(default_factory=dict)

    def function(self, callee: Any) -> ast.FunctionDef:
        function, owner = _parts_of(callee)
        node = _definition(function.__code__)
        if node.args.vararg or node.args.kwarg:
            raise NotCaptured(f"{function.__name__} takes *args or **kwargs")
        node.args.args = node.args.posonlyargs + node.args.args + node.args.kwonlyargs
        bound = {} if owner is _UNKNOWN else {node.args.args.pop(0).arg: owner}
        defaults = [parameter.default for parameter in inspect.signature(function).parameters.values()]
        given = [parse(constant(value) or "None") for value in defaults if value is not inspect.Parameter.empty]
        node.args = ast.arguments([], node.args.args, None, [], [], None, given)
        node.body = node.body[bool(ast.get_docstring(node)) :] or [ast.Pass()]
        renamed: ast.FunctionDef = _Renaming(self, function, bound, node).visit(node)
        return renamed

    def name_for(self, callee: Any) -> str:
        """It is defined at the top of the program."""
        key = tuple(map(id, _parts_of(callee)))
        if key not in self.names:
            if len(self.names) >= _MOST_FUNCTIONS:
                raise NotCaptured(f"it calls more than {_MOST_FUNCTIONS} functions")
            name = self.names[key[0], key[1]] = f"b{next(self.numbers)}"
            self.definitions.append(node := self.function(callee))
            node.name = name
        return self.names[key[0], key[1]]


class _Renaming(ast.NodeTransformer):
    """Variables get a case's names. What the function takes from outside becomes an op, a constant or an input."""

    def __init__(self, program: _Program, function: FunctionType, bound: dict[str, Any], node: ast.FunctionDef) -> None:
        self.program, self.bound, self.globals = program, bound, function.__globals__
        self.closure = inspect.getclosurevars(function).nonlocals
        parts = list(ast.walk(node))
        own = [part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)]
        for inner in (part for part in parts if isinstance(part, ast.FunctionDef)):
            own += [inner.name] * (inner is not node) + [parameter.arg for parameter in inner.args.args]
        self.names = ChainMap({name: f"b{next(program.numbers)}" for name in dict.fromkeys(own)})

    def _outside(self, node: ast.expr) -> tuple[Any, str]:
        """The object that a name with attributes stands for, and the holder of Python state that it is like."""
        if isinstance(node, ast.Name) and node.id not in self.names:
            scopes = (self.bound, "closure"), (self.closure, "closure"), (self.globals, "global")
            found = ((scope[node.id], holder) for scope, holder in scopes if node.id in scope)
            return next(found, (getattr(builtins, node.id, _UNKNOWN), "global"))
        if isinstance(node, ast.Attribute):
            owner, _ = self._outside(node.value)
            if not (owner is _UNKNOWN or torch.is_tensor(owner) or isinstance(owner, list | dict) or constant(owner)):
                return getattr(owner, node.attr, _UNKNOWN), _holder(owner, node.attr)
        return _UNKNOWN, ""

    def _code_for(self, value: Any, holder: str) -> ast.expr:
        if callable(value):
            return parse(name_of(value) or self.program.name_for(value))
        return parse(self.program.inputs.code_for(value, holder))

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self.names:
            return ast.Name(self.names[node.id], node.ctx)
        value, holder = self._outside(node)
        if value is _UNKNOWN:
            raise NotCaptured(f"it uses {node.id}, which is not defined")
        return self._code_for(value, holder)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        value, holder = self._outside(node)
        if value is not _UNKNOWN and isinstance(node.ctx, ast.Load):
            return self._code_for(value, holder)
        self.generic_visit(node)
        return parse(_RESPELT[node.attr].format(f"({ast.unparse(node.value)})")) if node.attr in _RESPELT else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(node.func, ast.Attribute) and self._outside(node.func)[0] is _UNKNOWN:  # A method keeps its name.
            callee: ast.expr = ast.Attribute(self.visit(node.func.value), node.func.attr, ast.Load())
        else:
            callee = self.visit(node.func)
        return ast.Call(callee, list(map(self.visit, node.args)), list(map(self.visit, node.keywords)))

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        self.names = self.names.new_child(
            {parameter.arg: f"r{next(self.program.numbers)}" for parameter in node.args.args}
        )
        self.generic_visit(node)
        self.names = self.names.parents
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.name, node.returns = self.names.get(node.name, node.name), None
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.arg:
        return ast.arg(self.names.get(node.arg, node.arg))

    def visit_Nonlocal(self, node: ast.Nonlocal) -> ast.AST:
        return ast.Nonlocal([self.names.get(name, name) for name in node.names])

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        return self.generic_visit(ast.Assign([node.target], node.value)) if node.value else ast.Pass()

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        is_product = isinstance(node.op, ast.MatMult)
        return ast.Call(ast.Attribute(node.left, "matmul", ast.Load()), [node.right], []) if is_product else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        inverts = isinstance(node.op, ast.Invert)
        return ast.Call(ast.Attribute(node.operand, "bitwise_not", ast.Load()), [], []) if inverts else node


def _holder(owner: object, attribute: str) -> str:
    if isinstance(owner, type | ModuleType):
        return "class" if isinstance(owner, type) else "module_attribute"
    if attribute not in getattr(owner, "__dict__", ()) and hasattr(type(owner), attribute):
        return "class_attribute"
    return "nn_attribute" if isinstance(owner, torch.nn.Module) else "attribute"


def translated(callee: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], inputs: Inputs) -> str:
    """The call as the code of one step, whose grammar is still to be checked. `inputs` collects its arguments."""
    if name := name_of(callee):
        arguments = [*map(inputs.code_for, args), *(f"{key}={inputs.code_for(value)}" for key, value in kwargs.items())]
        return f"{name}({', '.join(arguments)})"
    function, owner = _parts_of(callee)
    try:
        given = inspect.signature(function if owner is _UNKNOWN else MethodType(function, owner)).bind(*args, **kwargs)
    except TypeError as error:
        raise NotCaptured(f"the call does not fit {function.__name__}: {error}") from None
    given.apply_defaults()
    values = [parse(inputs.code_for(value)) for value in given.arguments.values()]
    node = (program := _Program(inputs)).function(callee)
    if isinstance(region := node.body[-1], ast.With) and isinstance(inner := region.body[-1], ast.Return):
        result = f"b{next(program.numbers)}"
        region.body[-1] = ast.Assign([ast.Name(result, ast.Store())], inner.value or parse("None"))
        node.body.append(ast.Return(parse(result)))
    *body, last = node.body if isinstance(node.body[-1], ast.Return) else [*node.body, ast.Return()]
    leaves = [part for statement in body for part in ast.walk(statement) if isinstance(part, ast.Return | ast.Yield)]
    if leaves:
        node.name = f"b{next(program.numbers)}"
        statements = [node, ast.Expr(ast.Call(parse(node.name), values, []))]
    else:
        names = (ast.Name(parameter.arg, ast.Store()) for parameter in node.args.args)
        starts = [ast.Assign([name], value) for name, value in zip(names, values, strict=True)]
        statements = [*starts, *body, ast.Expr(getattr(last, "value", None) or parse("None"))]
    return printed(ast.Module([*program.definitions, *statements], []))
