"""Calls with one argument changed. torch's own tests run the samples, so its bugs are more often beside them."""

import ast
import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from keyword import iskeyword
from typing import Any

import torch

from shapefuzz.strategies.case.syntax import op_name, parse

# Flipping these would make an op write to an input.
FIXED_KEYWORDS = ("inplace", "training", "use_input_stats")
# Of autograd, memory and devices, or out of use.
_IGNORED_KEYWORDS = ("pin_memory", "non_blocking", "requires_grad", "sparse", "sparse_grad", "size_average", "reduce")
_DTYPES = ("torch.float64", "torch.float16", "torch.int32", "torch.bool")
# By the type of the value that an argument has. Stores hold the names.
_CHANGES: dict[type, dict[str, Callable[[Any], Any]]] = {
    bool: {"flipped": lambda flag: not flag},
    int: {"0": lambda _: 0, "1": lambda _: 1, "-1": lambda _: -1, "plus 1": lambda n: n + 1, "thrice": lambda n: 3 * n},
    float: {
        "0": lambda _: 0.0,
        "0.25": lambda _: 0.25,
        "1": lambda _: 1.0,
        "negated": lambda x: -x,
        "plus 2": lambda x: x + 2,
    },
    list: {
        "[]": lambda _: [],
        "of one": lambda ints: ints[:1],
        "reversed": lambda ints: ints[::-1],
        "of zeros": lambda ints: [0] * len(ints),
        "of ones": lambda ints: [1] * len(ints),
        "first plus 1": lambda ints: [ints[0] + 1, *ints[1:]],
        "last -1": lambda ints: [*ints[:-1], -1],
    },
}
# For an argument that has no value, by its type in the schema.
_VALUES = {
    "bool": ("True", "False"), "int": ("0", "1", "-1", "2"), "float": ("0.5", "0.0", "2.0"), "number": ("2", "-0.5"),
    "List[int]": ("[]", "[0]", "[-1]", "[2]"), "ScalarType": _DTYPES,
}  # fmt: skip


def schemas_of(name: str) -> list[Any]:
    return list(getattr(getattr(torch.ops.aten, name.replace(".", "_"), None), "_schemas", {}).values())


def _others(value: object, kind: str = "") -> dict[str, str]:
    """The code of each other value, by the name of the change."""
    if value is None or kind == "ScalarType":
        return {code: code for code in _VALUES.get(kind, ())}
    if value == []:
        return {code: code for code in _VALUES["List[int]"] if code != "[]"}
    if isinstance(value, list) and not all(type(item) is int for item in value):
        return {}
    changed = {name: change(value) for name, change in _CHANGES.get(type(value), {}).items()}
    # Unlike `repr`, this writes an infinity as a literal.
    names = {ast.unparse(ast.Constant(other)): name for name, other in reversed(changed.items()) if other != value}
    return {name: code for code, name in reversed(names.items())}


def _others_for(node: ast.expr) -> dict[str, str]:
    if isinstance(node, ast.Attribute) and isinstance(getattr(torch, node.attr, None), torch.dtype):
        return _others(None, "ScalarType")
    with suppress(ValueError):
        return _others(ast.literal_eval(node))
    return {}


def _parameters(call: ast.Call, name: str) -> Iterator[list[tuple[str, dict[str, str]]]]:
    """For each signature: the names in their order, each with what it may be in place of its default."""
    function = getattr(torch.nn.functional, name, None) if ast.unparse(call.func).startswith("F.") else None
    if inspect.isfunction(function):
        yield [(p.name, _others(p.default)) for p in inspect.signature(function).parameters.values()]
    is_method = isinstance(call.func, ast.Attribute) and not re.match(r"(torch|F)\b", ast.unparse(call.func))
    for schema in schemas_of(name):
        if not any(argument.is_out for argument in schema.arguments):
            yield [(argument.name, _in_place_of_default(argument)) for argument in schema.arguments[is_method:]]


def _in_place_of_default(argument: Any) -> dict[str, str]:
    kind = re.sub(r"^Optional\[(.*)\]$", r"\1", str(argument.real_type))
    return _others(argument.default_value, kind) if argument.has_default_value() and kind in _VALUES else {}


def _may_change(name: str) -> bool:
    """Eager need not check a mode that is chosen by its number, and then returns anything."""
    is_mode = name.endswith(("mode", "reduction")) and name != "ceil_mode"
    return name not in (*FIXED_KEYWORDS, *_IGNORED_KEYWORDS) and not is_mode


@lru_cache(256)
def other_arguments(code: str) -> dict[str, str]:
    """The code of each call, by a name for its change such as `dim: -1`. Eager may refuse any."""
    call = parse(code)
    if not isinstance(call, ast.Call):
        return {}
    signatures = list(_parameters(call, op_name(code)))
    calls: dict[str, ast.Call] = {}
    for position, node in enumerate(call.args):
        names = [signature[position][0] for signature in signatures if position < len(signature)]
        for change, other in _others_for(node).items() if all(map(_may_change, names)) else ():
            args = [*call.args[:position], parse(other), *call.args[position + 1 :]]
            calls[f"{names[0] if names else position}: {change}"] = ast.Call(call.func, args, call.keywords)
    given = {keyword.arg or "": _others_for(keyword.value) for keyword in call.keywords}
    left_out = [parameter for signature in signatures for parameter in signature[len(call.args) :]]
    for name, others in (*given.items(), *(row for row in left_out if not given.get(row[0]))):
        kept = [keyword for keyword in call.keywords if keyword.arg != name]
        for change, other in others.items() if _may_change(name) and not iskeyword(name) else ():
            changed = ast.Call(call.func, call.args, [*kept, ast.keyword(name, parse(other))])
            calls.setdefault(f"{name}: {change}", changed)
    return {name: ast.unparse(changed) for name, changed in calls.items()}
