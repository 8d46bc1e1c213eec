"""Edits inside the code of one step."""

import ast
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch

from shapefuzz.strategies.case.grammar import read_step
from shapefuzz.strategies.case.syntax import (
    PYTHON,
    SIZE_QUERIES,
    is_arithmetic,
    names_in,
    nodes_in,
    op_name,
    operators_in,
    parse,
    rewrite,
)
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.model import Argument, Case, Input, Scalar, Step
from shapefuzz.triage.edits.programs import fresh_name, real_values, replacing, with_code

_LARGEST_SIZE = 256
_COMPUTED = (ast.BinOp, ast.UnaryOp, ast.Call, ast.IfExp)


def _value_of(code: str, values: dict[str, Any]) -> Any:
    try:
        return eval(code, {"torch": torch, "math": math}, values)
    except Exception:  # A name is out of reach here, or eager refuses.
        return None


def _simpler(node: ast.expr, values: dict[str, Any]) -> Iterator[ast.expr]:
    code = ast.unparse(node)
    if isinstance(node, ast.List | ast.Tuple):
        for dropped in node.elts if len(node.elts) > 1 else ():
            yield type(node)([item for item in node.elts if item is not dropped], ast.Load())
    elif isinstance(node, ast.Constant | ast.Slice | ast.Lambda) or code.removeprefix("-").isdigit():
        if code.removeprefix("-").isdigit() and abs(int(code)) > 2:
            yield parse("2" if int(code) > 0 else "-2")
    elif is_arithmetic(code) or type(values.get(code)) in (int, bool, float):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.RShift | ast.LShift | ast.Pow):
            # Shifts and powers are divisions and products to sympy, so let the finding say that.
            operator = ast.FloorDiv() if isinstance(node.op, ast.RShift) else ast.Mult()
            yield from (ast.BinOp(node.left, operator, right) for right in (node.right, ast.Constant(2), node.left))
        operands = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
        for child in () if op_name(code) in SIZE_QUERIES else operands:
            yield from child.elts if isinstance(child, ast.List) else [child] if isinstance(child, ast.expr) else []
        value = _value_of(code, values)
        if type(value) in (int, bool, float):
            yield parse(repr(value))
        if type(value) is int and op_name(code) not in SIZE_QUERIES:
            yield parse("-2" if value < 0 else "2")
    elif isinstance(node, ast.Call):
        for keyword in node.keywords:
            yield ast.Call(node.func, node.args, [other for other in node.keywords if other is not keyword])
        if node.args and not node.keywords:
            yield ast.Call(node.func, node.args[:-1], [])
        if isinstance(node.func, ast.Attribute) and ast.unparse(node.func.value) in values and len(node.args) > 1:
            # A second tensor and the arguments that place it often cannot go one at a time.
            yield ast.Call(node.func, [node.func.value], [])


def simplify_step(case: Case, position: int) -> Iterator[Case]:
    """Replace a part of the step by one of its own parts or by its value; drop an argument or an item."""
    step, values = case.steps[position], next(iter(real_values(case, position)), {})
    names = {spec.name for spec in case.inputs} | {other.name for other in case.steps[:position]}
    for node in [node for node in nodes_in(step.code) if isinstance(node, ast.expr)]:
        for simpler in _simpler(node, values):
            code = replacing_node(step.code, node, simpler)
            if code in names:  # That would be no step at all.
                continue
            with suppress(UsageError):  # A reduced case has to load again.
                read_step(str(Step(step.name, code)), names)
                yield with_code(case, step, code)


def simplify_expressions(case: Case) -> Iterator[Case]:
    for position, step in enumerate(case.steps):
        yield from simplify_step(case, position) if op_name(step.code) != PYTHON else ()


def replacing_node(code: str, old: ast.expr, new: ast.expr) -> str:
    """`old` is from another parse of the same code."""

    def place(node: ast.expr) -> tuple[object, ...]:
        return type(node), node.lineno, node.col_offset, node.end_col_offset

    return rewrite(code, lambda node: new if place(node) == place(old) else None)


def abstract_arithmetic(case: Case) -> Iterator[Case]:
    """Put a new size or int argument in the place of arithmetic whose only use is to be symbolic."""
    name = fresh_name(case)
    for position, step in enumerate(case.steps):
        parts = [ast.unparse(node) for node in nodes_in(step.code) if isinstance(node, _COMPUTED)]
        parts = [part for part in parts if is_arithmetic(part) and operators_in(part) and names_in(part) - {"torch"}]
        runs = real_values(case, position) if parts and op_name(step.code) != PYTHON else []
        for part in parts:
            numbers = [_value_of(part, run) for run in runs]
            if {type(number) for number in numbers} != {int}:
                continue
            stand_ins: dict[str, list[Argument]] = {}
            if all(2 <= number <= _LARGEST_SIZE for number in numbers):
                stand_ins[f"{name}.size(0)"] = [Input(name, (number,), (1,), ("dynamic",)) for number in numbers]
            if part != step.code and all(abs(number) < 1 << 62 for number in numbers):
                stand_ins[name] = [Scalar(name, number) for number in numbers]
            for code, specs in stand_ins.items():
                wider = case.with_calls([(*call, spec) for call, spec in zip(case.calls, specs, strict=True)])
                yield with_code(wider, step, replacing(step.code, part, code))
