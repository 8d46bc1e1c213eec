"""Straight-line code as one step for each op, so that each can be varied and blamed. It runs as it is split."""

import ast
from typing import Any

import torch

from shapefuzz.capture.values import NotCaptured
from shapefuzz.strategies.case.limits import value_of
from shapefuzz.strategies.case.source import REGIONS, build_inputs, namespace
from shapefuzz.strategies.case.syntax import is_arithmetic, parse, printed, renamed
from shapefuzz.strategies.model import Arguments, Case, Step

# For each operator: the method of a tensor on its left, and that of one on its right.
_METHODS: dict[type[ast.AST], tuple[str, str]] = {
    ast.Add: ("add", "add"), ast.Sub: ("sub", "__rsub__"), ast.Mult: ("mul", "mul"), ast.Div: ("div", "__rtruediv__"),
    ast.FloorDiv: ("floor_divide", "__rfloordiv__"), ast.Mod: ("remainder", "__rmod__"), ast.Pow: ("pow", "__rpow__"),
    ast.BitAnd: ("bitwise_and", "bitwise_and"), ast.BitOr: ("bitwise_or", "bitwise_or"),
    ast.BitXor: ("bitwise_xor", "bitwise_xor"), ast.LShift: ("bitwise_left_shift", "__rlshift__"),
    ast.RShift: ("bitwise_right_shift", "__rrshift__"), ast.Eq: ("eq", "eq"), ast.NotEq: ("ne", "ne"),
    ast.Lt: ("lt", "gt"), ast.LtE: ("le", "ge"), ast.Gt: ("gt", "lt"), ast.GtE: ("ge", "le"),
}  # fmt: skip
# Their parts run later, again, or not at all, so they stay whole.
_WHOLE = (ast.Lambda, ast.IfExp, ast.BoolOp, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class _EagerRaised(Exception):
    pass


def _method(owner: ast.expr, name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(owner, name, ast.Load()), list(arguments), [])


class _Splitter:
    def __init__(self, call: Arguments) -> None:
        self.scope = namespace() | dict(zip((spec.name for spec in call), build_inputs(call), strict=True))
        self.steps: list[Step] = []
        self.variables: dict[str, str] = {}
        self.region: str | None = None

    def _add(self, code: str) -> ast.expr:
        self.steps.append(step := Step(f"v{len(self.steps)}", code, self.region))
        try:
            self.scope[step.name] = value_of(code, self.scope)
        except Exception as error:  # Eager's refusal may be what the script is about.
            raise _EagerRaised from error
        return parse(step.name)

    def named(self, node: ast.expr) -> ast.expr:
        return node if isinstance(node, ast.Name | ast.Constant) else self._add(ast.unparse(node))

    def _real(self, node: ast.expr) -> Any:
        """Of what is left once the calls have become steps, which has no effect."""
        is_plain = isinstance(node, ast.Name | ast.Subscript | ast.Attribute)
        try:
            return eval(ast.unparse(node), self.scope) if is_plain else None
        except Exception as error:
            raise NotCaptured(f"eager raises {type(error).__name__}") from None

    def _as_method(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]) if (
                type(operator) in _METHODS
            ):
                if torch.is_tensor(self._real(left)):
                    return _method(left, _METHODS[type(operator)][0], right)
                if torch.is_tensor(self._real(right)):
                    return _method(right, _METHODS[type(operator)][1], left)
            case ast.UnaryOp(ast.USub(), operand) if torch.is_tensor(self._real(operand)):
                return _method(operand, "neg")
        return node

    def _with_split_parts(self, node: Any) -> Any:
        for name, part in ast.iter_fields(node):
            is_callee = name == "func"
            parts = [
                self.expression(item, is_callee) if isinstance(item, ast.expr | ast.keyword) else item
                for item in (part if isinstance(part, list) else [part])
            ]
            setattr(node, name, parts if isinstance(part, list) else parts[0])
        return node

    def expression(self, node: Any, is_callee: bool = False) -> Any:
        """What is left of it, once its ops have become steps."""
        if isinstance(node, ast.Name) or (is_callee and isinstance(node, ast.Call)) or isinstance(node, _WHOLE):
            whole = parse(renamed(ast.unparse(node), self.variables))
            return self.named(whole) if isinstance(node, _WHOLE) and not isinstance(node, ast.Lambda) else whole
        node = self._as_method(self._with_split_parts(node))
        is_op = isinstance(node, ast.Call) and not is_arithmetic(ast.unparse(node))
        is_index = isinstance(node, ast.Subscript) and torch.is_tensor(self._real(node.value))
        return self.named(node) if is_op or is_index or ast.unparse(node).startswith("torch._check(") else node

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Name):
            is_kept = isinstance(value, ast.Lambda | ast.Subscript | ast.Tuple)
            self.variables[target.id] = ast.unparse(value if is_kept else self.named(value))
        elif isinstance(target, ast.Tuple | ast.List) and not any(isinstance(e, ast.Starred) for e in target.elts):
            whole = ast.unparse(value if isinstance(value, ast.Tuple | ast.List) else self.named(value))
            items = getattr(value, "elts", None) or [parse(f"{whole}[{at}]") for at in range(len(target.elts))]
            for part, item in zip(target.elts, items, strict=False):
                self._assign(part, item)
        else:
            self._write(ast.Assign([self._with_split_parts(target)], value), target)

    def _write(self, statement: ast.stmt, target: ast.expr) -> None:
        if not isinstance(target, ast.Subscript) or self.region:
            raise NotCaptured("it assigns to an attribute")
        self._add(printed(ast.Module([statement, ast.Expr(target.value)], [])))

    def statement(self, node: ast.stmt) -> None:
        regions = {ast.unparse(parse(context)): name for name, context in REGIONS.items()}
        match node:
            case ast.Assign([target], value):
                self._assign(target, self.expression(value))
            case ast.AugAssign(_, ast.MatMult()):
                raise NotCaptured("it uses @=")
            case ast.AugAssign(ast.Name() as target, operator, value):
                old, operand = self.expression(target), self.expression(value)
                if torch.is_tensor(self._real(old)):
                    self._assign(target, _method(old, f"{_METHODS[type(operator)][0]}_", operand))
                else:
                    self._assign(target, self._as_method(ast.BinOp(old, operator, operand)))
            case ast.AugAssign(target, operator, value):
                self._write(ast.AugAssign(self._with_split_parts(target), operator, self.expression(value)), target)
            case ast.With([ast.withitem(context, None)], body) if ast.unparse(context) in regions and not self.region:
                self.region = regions[ast.unparse(context)]
                for inner in body:
                    self.statement(inner)
                self.region = None
            case ast.Expr(value):
                self.expression(value)
            case ast.Pass():
                pass
            case _:
                raise NotCaptured("it is no straight line")

    def results(self, node: ast.expr) -> list[str]:
        if isinstance(node, ast.Tuple | ast.List | ast.Dict):
            parts = node.values if isinstance(node, ast.Dict) else node.elts
            return [name for part in parts for name in self.results(part)]
        return [ast.unparse(self.named(node))]


def split(code: str, call: Arguments) -> Case:
    """`code` is that of a block, with its value on its last line."""
    splitter, (*statements, last) = _Splitter(call), ast.parse(code).body
    assert isinstance(last, ast.Expr)
    try:
        for statement in statements:
            splitter.statement(statement)
        results = splitter.results(splitter.expression(last.value))
    except _EagerRaised:
        results = [splitter.steps[-1].name]
    steps = tuple(splitter.steps)
    return Case(call, steps, tuple(step.name for step in steps if step.name in results and step.returnable))
