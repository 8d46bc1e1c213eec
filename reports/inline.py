"""Gathers, from our own modules, the imports and definitions that a script uses."""

import ast
import inspect
import sys
from functools import cache
from types import ModuleType

from shapefuzz.oracles.judge import ORACLES
from shapefuzz.oracles.paths.registry import PATH_MODULES
from shapefuzz.oracles.readers import gradients, guards, runs, symbols, tensors
from shapefuzz.strategies.case.source import RUNTIME_MODULES


class _WithoutAnnotations(ast.NodeTransformer):
    def visit_arg(self, node: ast.arg) -> ast.arg:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        return node.value and ast.copy_location(ast.Assign([node.target], node.value), node)


def _oracle_modules() -> list[ModuleType]:
    """Those that may define a function for a property of their own."""
    return [sys.modules[oracle.ask.__module__] for oracle in ORACLES.values() if oracle.ask]


@cache
def _bindings_in(module: ModuleType) -> dict[str, ast.stmt]:
    bindings: dict[str, ast.stmt] = {}
    for node in _WithoutAnnotations().visit(ast.parse(inspect.getsource(module))).body:
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Assign(targets=[ast.Name(id=name)]):
                bindings[name] = node
            case ast.Import(names=aliases):
                bindings.update({alias.asname or alias.name: ast.Import([alias]) for alias in aliases})
            case ast.ImportFrom(module=str(source), names=aliases) if not source.startswith("shapefuzz"):
                bindings.update({alias.name: ast.ImportFrom(source, [alias], 0) for alias in aliases})
    return bindings


def definitions() -> dict[str, ast.stmt]:
    """Each top-level name, with the statement that binds it."""
    modules = (*_oracle_modules(), *RUNTIME_MODULES, *PATH_MODULES, runs, tensors, symbols, guards, gradients)
    return {name: node for module in modules for name, node in _bindings_in(module).items()}


def names_used(tree: ast.AST) -> set[str]:
    loaded = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return loaded - {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}


def support_for(script: str) -> tuple[list[str], list[str]]:
    """The import lines and the definitions that `script` needs."""
    library = definitions()
    needed, waiting = {"torch"}, names_used(ast.parse(script))
    while waiting:
        name = waiting.pop()
        if name in library and name not in needed:
            needed.add(name)
            waiting |= names_used(library[name])
    statements = [node for name, node in library.items() if name in needed]
    imports = [ast.unparse(node) for node in statements if isinstance(node, ast.Import | ast.ImportFrom)]
    defined = [ast.unparse(node) for node in statements if not isinstance(node, ast.Import | ast.ImportFrom)]
    return sorted(imports, key=lambda line: (line.startswith("from"), line)), defined
