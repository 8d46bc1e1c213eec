"""The Python that a step may hold beyond ops and arithmetic. It takes format 3."""

import ast
from functools import lru_cache

# Each kind of node, with the word for it in a finding's traits. Those with none are in almost every block.
NODES: dict[type[ast.AST], str] = {
    ast.Assign: "", ast.Expr: "", ast.Pass: "", ast.Return: "", ast.AugAssign: "+=", ast.Delete: "del", ast.For: "for",
    ast.Break: "break", ast.Continue: "continue", ast.If: "if", ast.Try: "try", ast.ExceptHandler: "except",
    ast.Raise: "raise", ast.With: "with", ast.FunctionDef: "def", ast.Nonlocal: "nonlocal", ast.Yield: "yield",
    ast.YieldFrom: "yield from", ast.ListComp: "comprehension", ast.SetComp: "comprehension",
    ast.DictComp: "comprehension", ast.GeneratorExp: "generator expression", ast.Dict: "dict", ast.Set: "set",
    ast.Starred: "unpacking", ast.And: "and", ast.Or: "or", ast.Not: "not", ast.In: "in", ast.NotIn: "in",
    ast.Is: "is", ast.IsNot: "is",
}  # fmt: skip
EXCEPTIONS = ("KeyError", "IndexError", "ValueError", "StopIteration", "LookupError")
# None of these reads an attribute by name, imports, or touches anything but its arguments.
FUNCTIONS = (
    "len", "range", "sum", "sorted", "reversed", "enumerate", "zip", "map", "filter", "iter", "next", "any", "all",
    "bool", "divmod", "list", "tuple", "dict", "set", "slice", "dict.fromkeys", "math.prod", "math.gcd",
    "itertools.accumulate", "itertools.chain", "itertools.islice", "itertools.pairwise", "itertools.product",
    "itertools.zip_longest", "functools.reduce", "functools.partial", "collections.Counter", "collections.OrderedDict",
    "collections.defaultdict", "collections.deque", "contextlib.suppress", "torch.no_grad", "torch.enable_grad",
    "torch.autograd.grad", "torch.func.grad", "torch.func.grad_and_value", "torch.func.vjp", "torch.func.jvp",
    "torch.func.jacrev", "torch.func.jacfwd", "torch.func.hessian", "Box", "Pair", "Catching", "noting", *EXCEPTIONS,
)  # fmt: skip
# Containers also have methods that tensors have, such as `add` and `sort`.
METHODS = (
    "append", "extend", "insert", "pop", "remove", "reverse", "count", "clear", "get", "setdefault", "update", "items",
    "keys", "popitem", "discard", "union", "appendleft", "popleft", "rotate", "send", "close", "throw",
)  # fmt: skip
# The fields of Box and Pair, which are all that a step may assign to.
FIELDS = ("value", "other")


def _construct(node: ast.AST) -> str | None:
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Name(), attr="append")):  # Python state of format 2 has it.
            return None
        case ast.Call(func=ast.Attribute(attr=method)) if method in METHODS:
            return method
        case ast.Call(func=callee) if (name := ast.unparse(callee)) in FUNCTIONS:
            return "" if name in EXCEPTIONS else name.rpartition(".")[2]
        case ast.Call(func=ast.Call(func=ast.Attribute(attr="vmap"))):
            return None
        case ast.Call(func=ast.Subscript() | ast.Call()) | ast.Attribute(attr="other"):
            return ""
        case ast.Name(id=name) if name in EXCEPTIONS:
            return ""
    return NODES.get(type(node))


@lru_cache(4096)
def _constructs(code: str) -> frozenset[str]:
    module = ast.parse(code)
    nodes = (node for node in ast.walk(module) if node is not module.body[-1])
    return frozenset(name for name in map(_construct, nodes) if name is not None)


def is_block(code: str) -> bool:
    """Whether it is more than an expression of ops and arithmetic."""
    return bool(_constructs(code))


def constructs_in(code: str) -> frozenset[str]:
    return _constructs(code) - {""}


def own_names(code: str) -> set[str]:
    """The variables that a block binds, less the parameters of its lambdas."""
    names: set[str] = set()
    for node in ast.walk(ast.parse(code)):
        match node:
            case ast.Name(id=name, ctx=ast.Store()):
                names.add(name)
            case ast.FunctionDef(name=name, args=parameters):
                names |= {name, *(parameter.arg for parameter in parameters.args)}
    return names


def as_function(code: str) -> ast.Module:
    """Defines `step()`, which gives the step's value. A block's `nonlocal` needs a function around it."""
    module, (*statements, value) = ast.parse("def step(): pass"), ast.parse(code).body
    assert isinstance(module.body[0], ast.FunctionDef) and isinstance(value, ast.Expr)
    module.body[0].body = [*statements, ast.Return(value.value)]
    return ast.fix_missing_locations(module)
