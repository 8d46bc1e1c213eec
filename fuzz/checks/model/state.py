"""Putting a model back as it was, so that every run starts from the same state.

The model is never copied: that would fail on a lock or on `weight_norm`, and a copy is not what the user runs.
"""

import functools
import inspect
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch

from shapefuzz.checks.model.trees import is_record, is_wrapper


def holders(function: Any) -> Iterator[Any]:
    """The modules, tensors and objects in which a callable may keep state."""
    if isinstance(function, functools.partial):
        yield from (*holders(function.func), function.args, function.keywords)
    elif inspect.ismethod(function):
        yield function.__self__
    elif inspect.isfunction(function):
        with suppress(ValueError):  # A cell is empty.
            names = inspect.getclosurevars(inspect.unwrap(function))
            values = (*names.nonlocals.values(), *names.globals.values())
            yield from (value for value in values if isinstance(value, torch.nn.Module | torch.Tensor))
    else:
        yield function


def _items(container: Any) -> list[Any]:
    return [part for pair in container.items() for part in pair] if isinstance(container, dict) else list(container)


def _is_large_weight(tensor: torch.Tensor) -> bool:
    return isinstance(tensor, torch.nn.Parameter) and tensor.numel() > 4096 and not tensor.is_inference()


class Snapshot:
    def __init__(self, roots: Any) -> None:
        self._containers: list[tuple[Any, Any]] = []
        self._tensors: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._seen: set[int] = set()
        self._visit(roots)
        self.ever_changed = False
        # Large weights that have not been seen to change, with their versions. Comparing them costs as much as a call.
        self._at_rest = {id(t): t._version for t, _ in self._tensors if _is_large_weight(t)}

    def _visit(self, value: Any) -> None:
        if id(value) in self._seen:
            return
        self._seen.add(id(value))
        if isinstance(value, torch.Tensor):
            has_data = not (is_wrapper(value) or value.is_nested or value.is_meta or torch.nn.parameter.is_lazy(value))
            if has_data and value.layout == torch.strided:
                self._tensors.append((value, value.detach().clone()))
            elif hasattr(value, "__tensor_flatten__"):
                self._visit(vars(value))
        elif isinstance(value, dict | list | set | deque | tuple):
            if not isinstance(value, tuple):
                self._containers.append((value, dict(value) if isinstance(value, dict) else list(value)))
            for item in _items(value):
                self._visit(item)
        elif isinstance(value, torch.jit.ScriptModule):
            for tensor in value.state_dict(keep_vars=True).values():
                self._visit(tensor)
        elif isinstance(value, torch.nn.Module) or is_record(value):
            self._visit(vars(value))

    def restore(self, thoroughly: bool = False) -> None:
        """Neither `.data` nor batch norm counts its writes, so the first and the last run are followed `thoroughly`."""
        for container, saved in self._containers:
            now, before = _items(container), _items(saved)
            if len(now) != len(before) or any(a is not b for a, b in zip(now, before, strict=True)):
                self.ever_changed = True
                container.clear()
                (container.extend if isinstance(container, list | deque) else container.update)(saved)
        for tensor, saved in self._tensors:
            is_at_rest = id(tensor) in self._at_rest and self._at_rest[id(tensor)] == tensor._version
            if (thoroughly or not is_at_rest) and not torch.equal(tensor.data, saved):
                self._at_rest.pop(id(tensor), None)
                self.ever_changed = True
                if tensor.shape == saved.shape:
                    tensor.data.copy_(saved)
                else:
                    tensor.data = saved.clone()
