"""The calls of a run, as a profile hook sees them."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from types import CodeType, FrameType
from typing import Any

import sympy
import torch
from torch.fx.experimental.sym_node import SymNode

from shapefuzz.oracles.readers.symbols import SYMBOLIC

_MOST_ITEMS = 24


@dataclass(eq=False)
class Call:
    """`op` is the operator that is being worked out: an ATen op, or for arithmetic, the operands.

    Calls from one C++ function have the same `instruction` of their nearest Python caller.
    """

    code: CodeType
    instruction: int
    op: object
    arguments: list[Any]
    results: list[Any] = field(default_factory=list)
    calls: list["Call"] = field(default_factory=list)

    def walk(self) -> Iterator[list["Call"]]:
        """The stack at each call below this one, in order of time."""
        for call in self.calls:
            yield [call]
            yield from ([call, *stack] for stack in call.walk())

    def appearances(self, is_wanted: Callable[[Any], bool]) -> Iterator[list["Call"]]:
        """In order of time, the stack at each call that passes a wanted value down or returns one."""
        for call in self.calls:
            if any(map(is_wanted, call.arguments)):
                yield [self]
            yield from ([self, *stack] for stack in call.appearances(is_wanted))
        if any(map(is_wanted, self.results)):
            yield [self]


def _flat(values: Any, depth: int = 3) -> list[Any]:
    if depth and type(values) in (tuple, list, dict):
        items = values.values() if type(values) is dict else values
        return [leaf for item in islice(items, _MOST_ITEMS) for leaf in _flat(item, depth - 1)]
    return [values]


@contextmanager
def recording(*only: Any) -> Iterator[Call]:
    """The tree of all Python calls, or of those to the given functions."""
    codes = {function.__code__ for function in only}
    stack = [Call(recording.__code__, 0, None, [])]

    def hook(frame: FrameType, event: str, result: Any) -> None:
        if codes and frame.f_code not in codes:
            return
        if event == "call":
            given = frame.f_locals
            arguments = _flat(list(given.values()), depth=4)
            op = given.get("func") if isinstance(given.get("func"), torch._ops.OpOverload) else stack[-1].op
            operands = {id(value) for value in arguments if type(value) in SYMBOLIC}
            if operands and not isinstance(op, torch._ops.OpOverload):
                op = operands
            stack[-1].calls.append(
                call := Call(frame.f_code, frame.f_back.f_lasti if frame.f_back else 0, op, arguments)
            )
            stack.append(call)
        elif event == "return" and len(stack) > 1:
            stack.pop().results = _flat(result)

    root = stack[0]
    _forget_arithmetic()
    sys.setprofile(hook)
    try:
        yield root
    finally:
        sys.setprofile(None)


def _forget_arithmetic() -> None:
    """A cached result comes from no call."""
    sympy.core.cache.clear_cache()
    methods = (inspect.unwrap(method) for method in vars(SymNode).values() if inspect.isfunction(method))
    for cell in (cell for method in methods for cell in method.__closure__ or ()):
        with suppress(AttributeError, ValueError):
            cell.cell_contents.cache_clear()
