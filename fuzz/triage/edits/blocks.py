"""Edits inside a block of Python. Most would leave a program that eager refuses, so only the others come out."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy

from shapefuzz.oracles.facts.steps import facts_of
from shapefuzz.strategies.case.constructs import constructs_in, own_names
from shapefuzz.strategies.case.grammar import read_step
from shapefuzz.strategies.case.syntax import PYTHON, names_in, nodes_in, op_name, parse, printed
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.model import Case, Step
from shapefuzz.triage.edits.expressions import replacing_node
from shapefuzz.triage.edits.programs import with_code

_BODIES = ("body", "orelse", "finalbody")
_PLAINEST = ("1", "[1, 2]")


def _bodies(tree: ast.AST) -> list[list[ast.stmt]]:
    """Every list of statements, the outer ones first."""
    lists = (getattr(node, name, None) for node in ast.walk(tree) for name in _BODIES)
    return [body for body in lists if isinstance(body, list) and body]


def _in_place_of(statement: ast.stmt) -> Iterator[list[ast.stmt]]:
    """Nothing; or the statements inside it; or itself with a part less."""
    yield []
    handlers = [handler.body for handler in getattr(statement, "handlers", ())]
    parts = [part for part in (*(getattr(statement, name, []) for name in _BODIES), *handlers) if part]
    if isinstance(statement, ast.For) and isinstance(statement.target, ast.Name):
        yield [ast.Assign([statement.target], ast.Constant(1)), *statement.body]
    yield from parts
    for name in ("orelse", "finalbody", "handlers"):
        if getattr(statement, name, None):
            shorter = deepcopy(statement)
            setattr(shorter, name, [])
            yield [shorter]


def _with_fewer_statements(code: str) -> Iterator[str]:
    tree = ast.parse(code)
    for body in _bodies(tree):
        before = list(body)
        for position in reversed(range(len(before) - (body is tree.body))):
            for others in _in_place_of(before[position]):
                body[:] = [*before[:position], *others, *before[position + 1 :]] or [ast.Pass()]
                yield printed(tree)
        body[:] = before


def _with_one_result(code: str) -> Iterator[str]:
    statements, _, value = code.rpartition("\n")
    for item in getattr(parse(value), "elts", ()):
        yield f"{statements}\n{ast.unparse(item)}".strip()


def _simpler(node: ast.expr) -> Iterator[ast.expr]:
    is_plain = isinstance(node, ast.Constant | ast.Lambda | ast.Slice | ast.Starred) or ast.unparse(node) in _PLAINEST
    if is_plain or isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
        return
    yield from map(parse, _PLAINEST)
    inner = [part.iter if isinstance(part, ast.comprehension) else part for part in ast.iter_child_nodes(node)]
    inner += [node.func.value] if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else []
    yield from (part for part in inner if isinstance(part, ast.expr) and part is not getattr(node, "func", None))


def _with_simpler_expressions(code: str) -> Iterator[str]:
    nodes = list(nodes_in(code))
    callees = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        if isinstance(node, ast.expr) and id(node) not in callees:
            yield from (replacing_node(code, node, simpler) for simpler in _simpler(node))


def _without_unread_variables(code: str) -> str:
    """A definition at the top level whose name nothing else mentions would take a try of its own."""
    tree = ast.parse(code)
    for statement in reversed(tree.body[:-1]):
        others = ast.Module([other for other in tree.body if other is not statement], [])
        defines = own_names(ast.unparse(statement)) if isinstance(statement, ast.Assign | ast.FunctionDef) else set()
        if defines and defines.isdisjoint(names_in(printed(others))):
            tree = others
    return printed(tree)


def _simpler_blocks(case: Case, step: Step) -> Iterator[str]:
    earlier = case.steps[: case.steps_before(step.name)]
    defined = {part.name for part in (*case.inputs, *earlier)}
    for edit in (_with_one_result, _with_fewer_statements, _with_simpler_expressions):
        for code in edit(step.code):
            with suppress(UsageError, SyntaxError):
                for text in dict.fromkeys((_without_unread_variables(code), code)):
                    yield read_step(str(Step(step.name, text)), defined).code


def _runs(case: Case) -> bool:
    return not any(facts.raises for call in case.calls for facts in facts_of(case, call).values())


def simplify_blocks(case: Case) -> Iterator[Case]:
    # Where eager's own exception is the point, it has to stay.
    for step in (step for step in case.steps if op_name(step.code) == PYTHON):
        ran = _runs(case)
        changed = (with_code(case, step, code) for code in _simpler_blocks(case, step) if code != step.code)
        yield from (other for other in changed if _runs(other) == ran)


def without_construct(case: Case, construct: str) -> Iterator[Case]:
    """The least changed first."""
    for step in (step for step in case.steps if construct in constructs_in(step.code)):
        lacking = {code for code in _simpler_blocks(case, step) if construct not in constructs_in(code)}
        yield from (with_code(case, step, code) for code in sorted(lacking, key=lambda code: (-len(code), code)))
