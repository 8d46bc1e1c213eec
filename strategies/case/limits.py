"""The limits that only running a case can check: the size of what its steps make, and the turns of their loops."""

import ast
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from shapefuzz.strategies.case.constructs import as_function, is_block
from shapefuzz.strategies.case.source import build_inputs, namespace
from shapefuzz.strategies.input_kinds.tensor import MAX_TENSOR_BYTES
from shapefuzz.strategies.model import Case, tensors_of

MAX_INT_BITS = 4096
MAX_STRIDE = 1 << 40
# Dynamo unrolls every loop, so a longer one would pass for a hang.
MAX_TURNS = 200
_TOO_LARGE = f"{MAX_TENSOR_BYTES} bytes a tensor or {MAX_INT_BITS} bits an int"


class LimitExceeded(Exception):
    """Its text is the limit."""


def broken_limit(case: Case) -> str | None:
    """Runs eager step by step. Call it in a process with a memory cap."""
    for other in filter(None, (case.twin, *case.history)):
        if reason := broken_limit(other):
            return reason
    for call in case.calls:
        # The stride of a dim of size 1 takes no memory, so the limit on bytes does not bound it.
        for spec in tensors_of(call):
            if max((spec.offset, *spec.strides)) > MAX_STRIDE:
                return f"{spec.name} exceeds the limit of {MAX_STRIDE} for a stride or an offset"
        scope = namespace()
        try:
            scope.update(zip((spec.name for spec in call), build_inputs(call), strict=True))
            for step in case.steps:
                scope[step.name] = _within_limits(step.code, scope)
        except LimitExceeded as error:
            return f"a step exceeds the limit of {error}"
        except Exception as error:
            # Any other error is eager's answer to the case, which the oracles will judge.
            if isinstance(error, MemoryError) or "allocate memory" in str(error):
                return f"a step exceeds the limit of {_TOO_LARGE}"
    return None


def value_of(code: str, scope: dict[str, Any]) -> Any:
    """What a step gives in eager. A block might never end, so it is held to the limits."""
    return _within_limits(code, scope) if is_block(code) else eval(code, scope)


def _within_limits(code: str, scope: dict[str, Any]) -> Any:
    turns = 0

    def counted(items: Iterable[Any]) -> Iterator[Any]:
        nonlocal turns
        for item in items:
            turns += 1
            if turns > MAX_TURNS:
                break
            yield item

    scope = scope | {"_bounded": _bounded, "_exponent": _exponent, "_counted": counted}
    exec(_guarded(code), scope)
    try:
        return _bounded(scope["step"]())
    finally:
        # Only now, since the block's own `finally` could swallow it.
        if turns > MAX_TURNS:
            raise LimitExceeded(f"{MAX_TURNS} turns of loops")


@lru_cache(256)
def _guarded(code: str) -> CodeType:
    return compile(ast.unparse(_Guarding().visit(as_function(code))), "<step>", "exec")


class _Guarding(ast.NodeTransformer):
    """Checks each part of a step before the next part spends minutes on it."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id == "round":  # It computes 10 to the power of the digits.
            node.args[1:] = [_through("_exponent", digits) for digits in node.args[1:]]
        return _through("_bounded", node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Pow | ast.LShift):
            node.right = _through("_exponent", node.right)
        return _through("_bounded", node)

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = _through("_counted", node.iter)
        return node

    visit_comprehension = visit_For


def _through(check: str, node: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(check), [node], [])


def _exponent(value: Any) -> Any:
    if isinstance(value, int) and abs(value) > MAX_INT_BITS:
        raise LimitExceeded(_TOO_LARGE)
    return value


def _bounded(value: Any) -> Any:
    if any(map(_too_large, tree_leaves(value))):
        raise LimitExceeded(_TOO_LARGE)
    return value


def _too_large(value: object) -> bool:
    if isinstance(value, torch.Tensor):
        return value.numel() * value.element_size() > MAX_TENSOR_BYTES
    return isinstance(value, int) and value.bit_length() > MAX_INT_BITS
