"""The allow-list that the text of a step has to pass before it becomes a Step.

The text is parsed, every node of the tree is checked, and the Step holds the tree printed afresh.
"""

import ast
import re
from collections.abc import Sequence, Set

from shapefuzz.strategies.case.allowed import callees, is_allowed
from shapefuzz.strategies.case.constructs import EXCEPTIONS, FIELDS, FUNCTIONS, METHODS, NODES, as_function, own_names
from shapefuzz.strategies.case.source import REGIONS
from shapefuzz.strategies.case.syntax import BACKWARD_OF, OPERATORS, SCALAR_FUNCTIONS, SIZE_QUERIES, printed
from shapefuzz.strategies.errors import UnknownName, UsageError, require_known
from shapefuzz.strategies.model import DTYPES, Step

MAX_STEP_LENGTH = 2000
MAX_NESTING = 24
MAX_EXPONENT = 64

NAME = re.compile(r"[a-z][0-9]{1,4}")
_STRING = re.compile(r"[\w ,.>-]{0,40}")
_POWER_METHOD = re.compile(r"__[ri]?(pow|lshift)__")
_CONSTANTS = {
    f"torch.{name}" for name in (*DTYPES, "contiguous_format", "channels_last", "channels_last_3d", "preserve_format")
}
ATTRIBUTES = ("T", "H", "mT", "mH", "real", "imag", "shape", "dtype", "device_mesh", "gain", *FIELDS)
_HELPERS = (*SCALAR_FUNCTIONS, "Shard", "Replicate", "Partial", BACKWARD_OF, *FUNCTIONS)
# These are allowed if all their parts are.
_PLAIN_NODES = {
    ast.List, ast.Tuple, ast.Subscript, ast.Slice, ast.IfExp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp, ast.Load,
    ast.Store, ast.Del, ast.comprehension, ast.withitem, *OPERATORS, *NODES,
}  # fmt: skip


def read_step(text: str, defined: Set[str]) -> Step:
    if len(text) > MAX_STEP_LENGTH:
        raise UsageError(f"a step has {len(text)} characters; the limit is {MAX_STEP_LENGTH}")
    try:
        body = ast.parse(text).body
    except (RecursionError, MemoryError):
        raise UsageError(f"a step nests deeper than the limit of {MAX_NESTING}") from None
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"step {text[:60]!r} does not parse: {error.args[0]}") from None
    region: str | None = None
    match body:
        case [ast.With(items=[ast.withitem(context_expr=ast.Name(id=name), optional_vars=None)], body=inner)]:
            require_known("region", name, REGIONS)
            region, body = name, inner
    match body:
        case [*statements, ast.Assign(targets=[ast.Name(id=name)], value=value)] if not (region and statements):
            require_new_name(name, defined)
            return Step(name, _checked(ast.Module([*statements, ast.Expr(value)], []), name, defined), region)
    raise UsageError(f"step {text[:60]!r} is not of the form `v0 = expression`")


def _checked(tree: ast.Module, name: str, defined: Set[str]) -> str:
    if _depth(tree) > MAX_NESTING + 3:  # Printing it would run out of stack.
        raise UsageError(f"a step nests deeper than the limit of {MAX_NESTING}")
    code = printed(tree)
    own = own_names(code)
    for variable in sorted(own):
        require_new_name(variable, {*defined, name})
    for statement in tree.body:
        _check(statement, {*defined, *own}, depth=0)
        _check_stays_in_the_step(statement)
    try:
        compile(as_function(code), "<step>", "exec")
    except SyntaxError as error:
        raise UsageError(f"step {code[:60]!r} does not parse: {error.msg}") from None
    return code


def _depth(tree: ast.AST) -> int:
    depth, level = 0, [tree]
    while level:
        depth, level = depth + 1, [child for node in level for child in ast.iter_child_nodes(node)]
    return depth


def _check_stays_in_the_step(node: ast.AST) -> None:
    if isinstance(node, ast.Return | ast.Yield | ast.YieldFrom):
        raise UsageError("a step may return or yield only inside a function of its own")
    for child in () if isinstance(node, ast.FunctionDef) else ast.iter_child_nodes(node):
        _check_stays_in_the_step(child)


def require_new_name(name: str, defined: Set[str]) -> None:
    if not NAME.fullmatch(name):
        raise UsageError(f"{name[:40]!r} is not a name: write one letter and a number, such as x0")
    if name in defined:
        raise UsageError(f"{name} is defined twice")


def _check(node: ast.AST, defined: Set[str], depth: int) -> None:
    if depth > MAX_NESTING and isinstance(node, ast.expr):
        raise UsageError(f"a step nests deeper than the limit of {MAX_NESTING}")
    children: Sequence[ast.AST]
    if isinstance(node, ast.Lambda):
        parameters = [argument.arg for argument in node.args.args]
        if ast.unparse(node.args) != ", ".join(parameters):
            raise UsageError("a lambda takes plain parameters only")
        for parameter in parameters:
            require_new_name(parameter, defined)
        defined, children = {*defined, *parameters}, [node.body]
    else:
        children = _allowed_children(node, defined)
    for child in children:
        _check(child, defined, depth + 1)
    match node:
        case ast.BinOp(op=ast.Pow() | ast.LShift(), right=exponent):
            _check_exponent(exponent)
        case ast.Call(func=ast.Attribute(attr=method)) if _POWER_METHOD.fullmatch(method):
            _check_exponent(node)


def _allowed_children(node: ast.AST, defined: Set[str]) -> Sequence[ast.AST]:
    match node:
        case ast.Constant(value=str(text)) if _STRING.fullmatch(text):
            return []
        case ast.Constant(value=value) if value in (None, ...) or isinstance(value, int | float | complex):
            return []
        case ast.Name(ctx=ast.Del()) | ast.AugAssign(op=ast.Pow() | ast.LShift()) | ast.comprehension(is_async=1):
            pass
        case ast.Name(id=name):
            require_known("name", name, {*defined, *EXCEPTIONS})
            return []
        case ast.Attribute(value=ast.Name(id="torch"), attr=name, ctx=ast.Load()):
            require_known("constant", f"torch.{name}", _CONSTANTS)
            return []
        case ast.Attribute(value=owner, attr=name, ctx=use):
            require_known("attribute", name, ATTRIBUTES if isinstance(use, ast.Load) else FIELDS)
            return [owner]
        case ast.Call(func=callee, args=args, keywords=keywords) if all(k.arg for k in keywords):
            return [*_check_callee(callee), *args, *(keyword.value for keyword in keywords)]
        case ast.FunctionDef(name=name, args=parameters, body=body):
            names = [ast.arg(parameter.arg) for parameter in parameters.args]
            plain = ast.arguments([], names, None, [], [], None, parameters.defaults)
            if not ast.unparse(node).startswith(f"def {name}({ast.unparse(plain)}):"):
                raise UsageError("a function takes plain parameters only, and no decorator or annotation")
            return [*parameters.defaults, *body]
        case ast.ExceptHandler(type=kind, name=name) if name or not kind:
            raise UsageError("write a handler as `except KeyError:`")
        case ast.Compare(ops=[_, _, *_]):
            raise UsageError("a step may not chain comparisons")
        case _ if type(node) in _PLAIN_NODES:
            return list(ast.iter_child_nodes(node))
    raise UsageError(f"a step may not contain this {type(node).__name__}")


def _check_callee(callee: ast.expr) -> list[ast.expr]:
    """The part of the callee that is an expression still to be checked."""
    match callee:
        # A function, a module or a random generator that the program has made or been given.
        case ast.Name(id=name) if NAME.fullmatch(name):
            return [callee]
        case ast.Attribute(value=ast.Name(id=name) as owner, attr="random") if NAME.fullmatch(name):
            return [owner]
        case ast.Subscript() | ast.Call():
            return [callee]
    attributes, root = [], callee
    while isinstance(root, ast.Attribute):
        attributes.append(root.attr)
        root = root.value
    if isinstance(root, ast.Name) and not (attributes and NAME.fullmatch(root.id)):
        dotted = ".".join([root.id, *reversed(attributes)])
        if dotted not in _HELPERS and not is_allowed(dotted):
            raise UnknownName("op", dotted, (*_HELPERS, *callees()))
        return []
    if isinstance(callee, ast.Attribute):
        if callee.attr not in (*SIZE_QUERIES, *METHODS) and not is_allowed(f"torch.{callee.attr}"):
            raise UnknownName("op", callee.attr, (*SIZE_QUERIES, *(name.removeprefix("torch.") for name in callees())))
        return [callee.value]
    raise UnknownName("op", type(callee).__name__, ())


def _check_exponent(exponent: ast.expr) -> None:
    match exponent:
        case ast.BinOp(op=ast.Mod(), right=ast.Constant(value=int(modulus))) if modulus <= MAX_EXPONENT:
            return
    for node in ast.walk(exponent):
        tower = isinstance(node, ast.Pow | ast.LShift)
        value = node.value if isinstance(node, ast.Constant) else 0
        if tower or (isinstance(value, int | float) and value > MAX_EXPONENT):
            raise UsageError(f"an exponent or shift may hold no power, shift or literal above {MAX_EXPONENT}")
