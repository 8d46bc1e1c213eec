"""The torch calls that a function makes in eager, as steps. It works for any Python, but sizes become constants."""

import ast
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import keystr, tree_leaves, tree_leaves_with_path

from shapefuzz.capture.values import NotCaptured, constant, described, name_of
from shapefuzz.strategies.case.grammar import read_step
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.model import Input, Step

_MOST_STEPS, _MOST_VALUES = 9000, 256


@dataclass
class Recording:
    """`tensors` describes every tensor, by the code that gives it. `lost` names the calls that no step may hold."""

    inputs: list[Input] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    tensors: dict[str, Input] = field(default_factory=dict)
    lost: list[str] = field(default_factory=list)


class _Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        self.recording = Recording()
        # Holding each tensor keeps its id from being used again.
        self.codes: dict[int, tuple[str, torch.Tensor]] = {}

    def _note(self, code: str, tensor: torch.Tensor) -> Input:
        spec = self.recording.tensors[code] = described(code, tensor, _MOST_VALUES)
        self.codes[id(tensor)] = code, tensor
        return spec

    def source(self, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            if id(value) not in self.codes:
                self.recording.inputs.append(self._note(f"x{len(self.recording.inputs)}", value))
            return self.codes[id(value)][0]
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self.source, value))}]"
        if isinstance(value, slice):
            return ":".join("" if part is None else self.source(part) for part in (value.start, value.stop, value.step))
        if source := constant(value):
            return source
        raise NotCaptured(f"a case cannot hold a {type(value).__name__}")

    def _code(self, func: Any, args: Any, kwargs: dict[str, Any]) -> str:
        method = getattr(func, "__name__", "")
        if method in ("__getitem__", "__setitem__"):
            index = ", ".join(map(self.source, args[1] if isinstance(args[1], tuple) else [args[1]]))
            owner = self.source(args[0])
            return f"{owner}[{index}] = {self.source(args[2])}\n{owner}" if args[2:] else f"{owner}[{index}]"
        if method == "__get__":
            return f"{self.source(args[0])}.{func.__self__.__name__}"
        given = [*map(self.source, args), *(f"{key}={self.source(value)}" for key, value in kwargs.items())]
        if name := name_of(func):
            return f"{name}({', '.join(given)})"
        if args and getattr(torch.Tensor, method, None) is func:
            return f"{given[0]}.{method}({', '.join(given[1:])})"
        raise NotCaptured(f"a case may not call {method}")

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        recording, step = self.recording, None
        if len(recording.steps) < _MOST_STEPS:
            with suppress(NotCaptured, UsageError, SyntaxError):
                text = str(
                    Step(f"v{len(recording.steps)}", ast.unparse(ast.parse(self._code(func, args, kwargs or {}))))
                )
                step = read_step(text, {code.partition("[")[0] for code in recording.tensors})
        result = func(*args, **(kwargs or {}))
        writes = getattr(func, "__name__", "") == "__setitem__"
        leaves = [(path, leaf) for path, leaf in tree_leaves_with_path(result) if torch.is_tensor(leaf)]
        if step and (leaves or writes):
            recording.steps.append(step)
            for position, (path, tensor) in enumerate(leaves):
                with suppress(NotCaptured):
                    self._note(step.name + f"[{position}]" * bool(keystr(path)), tensor)
        elif leaves or writes:
            recording.lost.append(getattr(func, "__name__", str(func)))
        return result


def _within(result: Any, seen: set[int]) -> Iterator[Any]:
    """Also in the attributes of an object, such as a dataclass."""
    for leaf in tree_leaves(result):
        yield leaf
        if not (torch.is_tensor(leaf) or callable(leaf) or isinstance(leaf, ModuleType) or id(leaf) in seen):
            seen.add(id(leaf))
            yield from _within(list(getattr(leaf, "__dict__", {}).values()), seen)


def recorded(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Recording:
    """It runs the function, with all its effects."""
    recorder = _Recorder()
    for tensor in filter(torch.is_tensor, tree_leaves((args, kwargs))):
        recorder.source(tensor)
    try:
        with recorder:
            result = function(*args, **kwargs)
    except Exception as error:
        raise NotCaptured(f"eager raises {type(error).__name__}") from None
    names = {recorder.codes.get(id(leaf), [""])[0].partition("[")[0] for leaf in _within(result, set())}
    recorder.recording.outputs = [step.name for step in recorder.recording.steps if step.name in names]
    return recorder.recording
