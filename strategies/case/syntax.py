"""Questions about the code of steps: which op, which names, what depends on what."""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import TypeGuard

from shapefuzz.strategies.case.constructs import is_block
from shapefuzz.strategies.model import Case, Step

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**",
    ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^",
    ast.USub: "neg", ast.Eq: "==",
    ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
}  # fmt: skip
SCALAR_FUNCTIONS = (
    "min", "max", "abs", "round", "int", "float", "math.floor", "math.ceil", "math.trunc", "torch.sym_min",
    "torch.sym_max", "torch.sym_float", "torch.sym_int", "torch.sym_not", "torch.sym_ite", "torch._check",
    "torch.sym_sum", "math.sqrt", "math.log2",
)  # fmt: skip
SIZE_QUERIES = ("size", "numel", "stride", "storage_offset", "dim")
BACKWARD_OF = "backward_of"
# In the place of the op, for a block that assigns to a subscript and for any other.
SETITEM, PYTHON = "setitem", "python"
_NAMESPACES = ("linalg", "fft", "special", "masked", "windows")


def parse(code: str) -> ast.expr:
    """For code that is one expression."""
    return ast.parse(code, mode="eval").body


def nodes_in(code: str) -> Iterator[ast.AST]:
    return ast.walk(ast.parse(code))


def printed(tree: ast.Module) -> str:
    """As a Step holds it."""
    match tree.body:
        case [ast.Expr(value=value)]:
            return ast.unparse(value)
    return "\n".join(filter(None, ast.unparse(ast.fix_missing_locations(tree)).split("\n")))


def _name_of(node: ast.expr) -> str:
    match node:
        case ast.Call(func=callee) if is_scalar_call(node):
            return ast.unparse(callee).rpartition(".")[2]
        case ast.Call(func=callee):
            return _name_of(callee)
        case ast.Attribute(value=ast.Attribute(value=ast.Attribute(value=ast.Attribute(attr="ops")), attr=op)):
            return op
        case ast.Attribute(value=ast.Attribute(attr=space), attr=name) if space in _NAMESPACES:
            return f"{space}.{name}"
        case ast.Attribute(attr=name) | ast.Name(id=name):
            return name
        case ast.Subscript():
            return "getitem"
        case ast.IfExp():
            return "if"
        case ast.BinOp(op=operator) | ast.UnaryOp(op=operator) | ast.Compare(ops=[operator]):
            return OPERATORS.get(type(operator), "if")
    return "constant"


def is_scalar_call(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) in SCALAR_FUNCTIONS


@lru_cache(4096)
def op_name(code: str) -> str:
    """The outermost op: `x.sum()` and `torch.sum(x)` are both `sum`; `torch.masked.sum(x)` is `masked.sum`."""
    match ast.parse(code).body:
        case [ast.Assign(targets=[ast.Subscript()]) | ast.AugAssign(target=ast.Subscript()), ast.Expr(ast.Name())]:
            return SETITEM
    return PYTHON if is_block(code) else _name_of(parse(code))


def op_in(case: Case, code: str) -> str:
    """As `op_name`. A module goes by its class, such as `nn.Linear`, and a backward pass by its forward op."""
    name = op_name(code)
    if name == BACKWARD_OF:
        return next((op_in(case, step.code) for step in case.steps if step.name in names_in(code)), name)
    return f"nn.{case.modules[name].class_name}" if name in case.modules else name


@lru_cache(4096)
def is_arithmetic(code: str) -> bool:
    if is_block(code):
        return False
    node = parse(code)
    calls = [call for call in ast.walk(node) if isinstance(call, ast.Call)]
    if not all(is_scalar_call(call) or _name_of(call) in SIZE_QUERIES for call in calls):
        return False
    return isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare | ast.IfExp | ast.Call)


def is_operation(node: ast.AST) -> TypeGuard[ast.expr]:
    """Whether the node does arithmetic. A negative literal does none."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant):
        return False
    return isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare | ast.IfExp) or is_scalar_call(node)


def operations_in(code: str) -> Iterator[ast.expr]:
    return filter(is_operation, nodes_in(code))


@lru_cache(4096)
def operators_in(code: str) -> frozenset[str]:
    return frozenset(map(_name_of, operations_in(code)))


def divisors_in(code: str) -> list[str]:
    divisions = (node for node in nodes_in(code) if isinstance(node, ast.BinOp))
    return [ast.unparse(node.right) for node in divisions if isinstance(node.op, ast.Mod | ast.FloorDiv)]


def has_float(code: str) -> bool:
    return any(isinstance(node, ast.Constant) and type(node.value) is float for node in nodes_in(code))


def has_minus(code: str) -> bool:
    return any(isinstance(node, ast.Sub | ast.USub) for node in nodes_in(code))


@lru_cache(4096)
def names_in(code: str) -> frozenset[str]:
    return frozenset(node.id for node in nodes_in(code) if isinstance(node, ast.Name))


@lru_cache(4096)
def callees_in(code: str) -> frozenset[str]:
    """The ops, functions and methods that the code calls, named as by `op_name`."""
    return frozenset(_name_of(node) for node in nodes_in(code) if isinstance(node, ast.Call))


def has_function(code: str) -> bool:
    return any(isinstance(node, ast.Lambda) for node in nodes_in(code))


def ancestors(steps: Iterable[Step], names: Iterable[str]) -> set[str]:
    """`names` and every name that they are computed from."""
    needed = set(names)
    for step in reversed(list(steps)):
        if step.name in needed:
            needed |= names_in(step.code)
    return needed


def rewrite(code: str, change: Callable[[ast.expr], ast.expr | None]) -> str:
    """The code with each node replaced by `change(node)`, where that is not None."""

    class Rewriter(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            changed = change(node) if isinstance(node, ast.expr) else None
            return changed or self.generic_visit(node)

    Rewriter().visit(tree := ast.parse(code))
    return printed(tree)


def renamed(code: str, names: Mapping[str, str]) -> str:
    return rewrite(code, lambda n: parse(names[n.id]) if isinstance(n, ast.Name) and n.id in names else None)
