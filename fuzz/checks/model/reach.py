"""Finding all in which a callable may keep state: through attributes, closures, globals, defaults and classes."""

import functools
import inspect
import random
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy
import torch
from torch._subclasses.fake_tensor import is_fake

from shapefuzz.checks.model.sites import is_installed, is_model_code
from shapefuzz.checks.model.trees import PLAIN_VALUES, is_record, is_wrapper, slots_of

Found = Iterator[tuple[str, Any]]
_TRAINING = (torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler, torch.amp.GradScaler)
_OF_A_MODULE = re.compile(r"\._(parameters|buffers|modules)$")
# What leads from a callable to the one that it calls, and to what that is called with.
_WRAPPING = ("__wrapped__", "__self__", "__func__", "func", "args", "keywords", "fget")


def is_generator(value: object) -> bool:
    kinds = torch.Generator | random.Random | numpy.random.RandomState | numpy.random.BitGenerator
    return isinstance(value, kinds) and not isinstance(value, random.SystemRandom)


def _is_own(module: object) -> bool:
    file = vars(module).get("__file__") if module else None
    return module is sys.modules["__main__"] or bool(file and is_model_code(file) and not is_installed(file))


def _names(code: CodeType) -> list[str]:
    inner = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant))
    return list(dict.fromkeys([*code.co_names, *inner]))


def _attribute(at: str, name: str) -> str:
    return f"{at}.{name}" if name.isidentifier() else f"getattr({at}, {name!r})"


class Reach:
    """`holders` are tensors, containers, generators, and pairs of an owner and a name.

    Each is under its address: the shortest Python expression that gives it.
    """

    def __init__(self, roots: Mapping[str, Any]) -> None:
        self.holders: dict[str, Any] = {}
        self.values: dict[str, Any] = {}
        self._addresses: dict[int, str] = {}
        waiting = deque(roots.items())
        while waiting:
            at, value = waiting.popleft()
            if type(value) not in PLAIN_VALUES and id(value) not in self._addresses:
                self.values[at], self._addresses[id(value)] = value, at
                waiting.extend(self._inside(at, value))

    def items(self, at: str, holder: Any) -> Found:
        """What a holder that is no tensor has in it now."""
        if isinstance(holder, tuple):
            owner, name = holder
            owner_at = at[1:].rpartition(", ")[0]
            if isinstance(owner, dict):
                yield f"{owner_at}[{name!r}]", owner.get(name)
            else:
                yield _attribute(owner_at, name), getattr(owner, name, None)
        elif isinstance(holder, dict):
            for place, (key, item) in enumerate(list(holder.items())):
                if at.startswith("vars(") and at.endswith(")") and type(key) is str:
                    yield _attribute(at[5:-1], key), item
                elif type(key) is str and _OF_A_MODULE.search(at):
                    is_position = key.isdigit()
                    yield (f"{at}[{key!r}]" if is_position else _attribute(at.rpartition(".")[0], key)), item
                elif type(key) in (str, int):
                    yield f"{at}[{key!r}]", item
                else:
                    key_at = self._addresses.get(id(key), f"list({at})[{place}]")
                    yield from ((key_at, key), (f"{at}[{key_at}]", item))
        else:
            listed = f"list({at})" if isinstance(holder, set) else at
            yield from ((f"{listed}[{place}]", i) for place, i in enumerate(holder) if type(i) not in PLAIN_VALUES)

    def _hold(self, at: str, holder: Any) -> Found:
        self.holders[at] = holder
        return self.items(at, holder)

    def _variable(self, at: str, owner: Any, name: str) -> Found:
        return self._hold(f"({at}, {name!r})", (owner, name))

    def _inside(self, at: str, value: Any) -> Found:
        if isinstance(value, torch.Tensor):
            yield from self._in_tensor(at, value)
        elif isinstance(value, dict | list | set | deque):
            yield from self._hold(at, value)
        elif isinstance(value, tuple):
            yield from ((f"{at}[{place}]", item) for place, item in enumerate(value))
        elif is_generator(value):
            self.holders[at] = value
        elif isinstance(value, numpy.random.Generator):
            yield f"{at}.bit_generator", value.bit_generator
        elif isinstance(value, numpy.ndarray):
            with suppress(TypeError, ValueError):
                yield f"torch.from_numpy({at})", torch.from_numpy(value)
        elif isinstance(value, torch.jit.ScriptModule):
            state = value.state_dict(keep_vars=True)
            yield from ((functools.reduce(_attribute, name.split("."), at), state[name]) for name in state)
        elif isinstance(value, type):
            yield from self._in_class(at, value) if _is_own(sys.modules.get(value.__module__)) else ()
        elif isinstance(value, (torch.nn.Module, *_TRAINING)) or is_record(value):
            yield from ((f"vars({at})", getattr(value, "__dict__", None)), (f"type({at})", type(value)))
            for name in slots_of(value):
                yield from self._variable(at, value, name)
        elif inspect.isroutine(value) or isinstance(value, functools.partial | property):
            yield from ((f"{at}.{name}", getattr(value, name, None)) for name in _WRAPPING)
            if isinstance(value, FunctionType) and is_model_code(value.__code__.co_filename):
                yield from self._in_function(at, value)

    def _in_tensor(self, at: str, tensor: torch.Tensor) -> Found:
        if torch.nn.parameter.is_lazy(tensor) or is_fake(tensor):
            return
        if hasattr(tensor, "__tensor_flatten__"):
            yield f"vars({at})", vars(tensor)
        elif tensor.layout == torch.strided and not (is_wrapper(tensor) or tensor.is_nested or tensor.is_meta):
            self.holders[at] = tensor
            for name in list(vars(tensor)):
                yield from self._variable(at, tensor, name)
        if tensor.is_leaf and (tensor.requires_grad or isinstance(tensor, torch.nn.Parameter)):
            yield from self._variable(at, tensor, "requires_grad")
            yield from self._variable(at, tensor, "grad")

    def _in_class(self, at: str, kind: type) -> Found:
        yield f"{at}.__bases__", kind.__bases__
        for name, item in vars(kind).items():
            if hasattr(type(item), "__get__"):
                yield f"vars({at})[{name!r}]", item
            elif not name.startswith("__"):
                yield from self._variable(at, kind, name)

    def _in_function(self, at: str, function: FunctionType) -> Found:
        yield from ((f"{at}.{name}", getattr(function, name)) for name in ("__defaults__", "__kwdefaults__"))
        yield f"vars({at})", vars(function)
        names, found = _names(function.__code__), list[tuple[str, Any]]()
        for place, cell in enumerate(function.__closure__ or ()):
            with suppress(ValueError):  # A cell is empty.
                found += self._variable(f"{at}.__closure__[{place}]", cell, "cell_contents")
        for name in filter(function.__globals__.__contains__, names):
            # A library's other globals are its own affair, and lead to all of it.
            is_state = isinstance(function.__globals__[name], (torch.nn.Module, torch.Tensor, *_TRAINING))
            if is_state or not is_installed(function.__code__.co_filename):
                found += self._variable(f"{at}.__globals__", function.__globals__, name)
        opened = set()
        for module_at, module in found:  # It grows, by what the function takes from the user's own modules.
            if isinstance(module, ModuleType) and module not in opened and _is_own(module):
                opened.add(module)
                for name in filter(vars(module).__contains__, names):
                    found += self._variable(module_at, module, name)
        yield from found
