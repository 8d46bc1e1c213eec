"""The functions of a file of the installed torch, and their statements. Importing this does not load torch."""

import ast
import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from types import CodeType

_Definition = ast.FunctionDef | ast.AsyncFunctionDef


@cache
def torch_folder() -> Path:
    spec = importlib.util.find_spec("torch")
    assert spec and spec.origin
    return Path(spec.origin).resolve().parent


def installed(file: str) -> Path:
    """`file` is as in torch's repository, such as `torch/_refs/__init__.py`."""
    return torch_folder().parent / file


def installed_name(path: str) -> str | None:
    """The name of the installed file that a path into any checkout or installation of torch stands for."""
    parts = PurePosixPath(path).parts
    names = (
        "/".join(parts[start:]) for start, part in enumerate(parts) if part == "torch" and ".." not in parts[start:]
    )
    return next((name for name in names if installed(name).is_file()), None)


@dataclass(frozen=True)
class Function:
    """`name` is qualified, as Python does it. Each statement is the range of its own lines, without those of its body.

    `span` holds all lines of the definition, and `docstring` those of its docstring. `decorators` is source text.
    """

    file: str
    name: str
    span: range
    statements: tuple[range, ...]
    decorators: str
    docstring: range = range(0)

    @property
    def key(self) -> str:
        return f"{self.file}:{self.name}"


def _lines_with_code(code: CodeType) -> set[int]:
    nested = (_lines_with_code(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return {line for _, _, line in code.co_lines() if line}.union(*nested)


def _lines_of(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _own_statements(node: ast.AST) -> Iterator[range]:
    """Those of a nested function or class are its own."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _Definition | ast.ClassDef | ast.expr):
            continue
        if isinstance(child, ast.stmt | ast.ExceptHandler):
            body = getattr(child, "body", None)
            last = max(body[0].lineno - 1, child.lineno) if body else child.end_lineno or child.lineno
            yield range(child.lineno, child.lineno + 1 if isinstance(child, ast.Match) else last + 1)
        yield from _own_statements(child)


def _definitions(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, _Definition]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _Definition):
            yield prefix + child.name, child
            yield from _definitions(child, f"{prefix}{child.name}.<locals>.")
        elif not isinstance(child, ast.expr):
            yield from _definitions(child, f"{prefix}{child.name}." if isinstance(child, ast.ClassDef) else prefix)


@cache
def tree_of(file: str) -> ast.Module:
    return ast.parse(installed(file).read_bytes())


@cache
def functions_in(file: str) -> list[Function]:
    """Outer ones come first. Docstrings, and stubs such as overloads, have no statement that runs."""
    tree = tree_of(file)
    with_code = _lines_with_code(compile(tree, file, "exec"))
    functions = []
    for name, node in _definitions(tree):
        statements = tuple(lines for lines in _own_statements(node) if with_code.intersection(lines))
        first = min(part.lineno for part in (node, *node.decorator_list))
        decorators = "\n".join(map(ast.unparse, node.decorator_list))
        if statements and not decorators.endswith("overload"):
            span = range(first, _lines_of(node).stop)
            docstring = _lines_of(node.body[0]) if ast.get_docstring(node) else range(0)
            functions.append(Function(file, name, span, statements, decorators, docstring))
    return functions
