"""The forms in which one call can be written."""

import ast
from collections.abc import Callable, Sequence
from functools import partial

import torch

from shapefuzz.strategies.case.allowed import OPERATOR_METHODS
from shapefuzz.strategies.case.syntax import op_name, parse, renamed
from shapefuzz.strategies.generate.listings.arguments import schemas_of

FUNCTION, BACKWARD, IN_PLACE, OUT = "function", "backward", "in place", "out="
# Followed by the dtype of the operands after the first.
MIXED = "with "
# Python numbers, by the position among the data operands of the one that they stand for.
_NUMBERS = {0: ("2", "-0.5"), 1: ("2", "-0.5", "0", "True", "300")}


def _method(call: ast.Call, name: str | None) -> ast.Call | None:
    is_function = isinstance(call.func, ast.Attribute) and ast.unparse(call.func.value) == "torch"
    is_operand = any(isinstance(first, ast.Name | ast.Subscript) for first in call.args[:1])
    if not (is_function and name and hasattr(torch.Tensor, name) and is_operand):
        return None
    return ast.Call(ast.Attribute(call.args[0], name), call.args[1:], call.keywords)


def _in_place(call: ast.Call, name: str) -> ast.Call | None:
    callee = ast.unparse(call.func)
    if callee.startswith("F."):
        return ast.Call(call.func, call.args, [*call.keywords, ast.keyword("inplace", ast.Constant(True))])
    return _method(call, f"{name}_") or ast.Call(parse(f"{callee}_"), call.args, call.keywords)


def _with_keywords(call: ast.Call, name: str) -> ast.Call | None:
    """By the first schema of the op that has as many arguments. Python says `input` for its `self`."""
    for schema in schemas_of(name):
        names = [argument.name for argument in schema.arguments if not argument.kwarg_only]
        if len(names) >= len(call.args) > 0:
            names = ["input" if name == "self" else name for name in names]
            return ast.Call(call.func, [], [*map(ast.keyword, names, call.args), *call.keywords])
    return None


def _operator(call: ast.Call, name: str, spelling: str) -> ast.Call | None:
    return _method(call, spelling.format(OPERATOR_METHODS[name])) if name in OPERATOR_METHODS else None


_SPELLINGS: dict[str, Callable[[ast.Call, str], ast.Call | None]] = {
    "method": _method,
    "operator": partial(_operator, spelling="__{}__"),
    "augmented operator": partial(_operator, spelling="__i{}__"),
    IN_PLACE: _in_place,
    "keywords": _with_keywords,
}
_WITH_NUMBERS = {
    f"{number} as operand {position + 1}": (position, number)
    for position, numbers in _NUMBERS.items()
    for number in numbers
}
FORMS = (*_SPELLINGS, OUT, *_WITH_NUMBERS)


def written_as(form: str, code: str, data: Sequence[str], outs: Sequence[str] = ()) -> str | None:
    """`data` names the operands that hold data, and `outs` those for `out=`. Eager may refuse what comes back."""
    call = parse(code)
    if form not in FORMS:
        return code
    if not isinstance(call, ast.Call):
        return None
    if form in _WITH_NUMBERS:
        position, number = _WITH_NUMBERS[form]
        return renamed(code, {data[position]: number}) if len(data) > 1 else None
    if form == OUT:
        target = outs[0] if len(outs) == 1 else f"[{', '.join(outs)}]"
        return ast.unparse(ast.Call(call.func, call.args, [*call.keywords, ast.keyword("out", parse(target))]))
    written = _SPELLINGS[form](call, op_name(code))
    return ast.unparse(written) if written else None
