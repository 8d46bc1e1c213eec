"""Python state, modules and settings."""

import contextlib
import functools
import random
import types
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_map_only


@functools.cache
def holder(kind: str, name: str) -> Any:
    """The one object in which a piece of Python state is kept for all calls."""
    cell = None
    makers: dict[str, Any] = {
        "list": list,
        "dict": dict,
        "attribute": type("Options", (), {}),
        "class_attribute": type("Options", (), {}),
        "class": lambda: type("Options", (), {}),
        "module_attribute": lambda: types.ModuleType("options"),
        "nn_attribute": torch.nn.Module,
        "default": lambda: lambda value=None: value,
        "closure": lambda: lambda: cell,
        "global": lambda: eval("lambda: value", {}),
        "random": random.Random,
    }
    return makers[kind]()


def holding(kind: str, name: str, value: Any) -> Any:
    if kind == "callable":
        return lambda: value
    held = holder(kind, name)
    if kind == "list":
        held[:] = [value]
    elif kind == "dict":
        held.clear()
        held["value"] = value
    elif kind == "global":
        held.__globals__["value"] = value
    elif kind == "default":
        held.__defaults__ = (value,)
    elif kind == "closure":
        held.__closure__[0].cell_contents = value
    elif kind == "random":
        held.seed(repr(value))
    else:
        (type(held) if kind == "class_attribute" else held).value = value
    return held


def initialised(module: torch.nn.Module, dtype: torch.dtype) -> torch.nn.Module:
    """With the same small parameters each time, none of them 0."""
    for position, parameter in enumerate(module.parameters()):
        ramp = (torch.arange(parameter.numel()) * 5 + position) % 7 - 2.5
        parameter.detach().copy_(ramp.view_as(parameter) / 4)
    return module.to(dtype)


class Stateful(torch.nn.Module):
    """Keeps something from one call to the next, in one of the ways that models do."""

    def __init__(self, way: str) -> None:
        super().__init__()
        self.way, self.calls = way, 0
        self.total: Any
        self.last: torch.Tensor | None = None
        self.register_buffer("total", None if way == "lazy buffer" else torch.ones(()))

    def forward(self, x: torch.Tensor) -> Any:
        if self.total is None:
            self.total = torch.ones(())
        if self.way == "in place" and self.training:
            self.total.add_(x.numel())
        if self.way == "assigned":
            self.total = self.total + x.numel()
        if self.way == "attribute":
            self.last = x.detach().neg()
        if self.way == "counter":
            self.calls += 1
        return x * self.total + self.calls


def module_state(module: torch.nn.Module) -> dict[str, Any]:
    """Its own buffers and public attributes."""
    return {**module._buffers, **{name: value for name, value in vars(module).items() if not name.startswith("_")}}


def python_state(value: Any) -> Any:
    """What a program can change in an argument that is no tensor."""
    if isinstance(value, torch.nn.Module):
        state = sorted(module_state(value).items())
        return repr({name: item if type(item) in (int, bool, list) else type(item).__name__ for name, item in state})
    if isinstance(value, random.Random):
        return hash(value.getstate()[1])
    held = value() if isinstance(value, types.FunctionType) else getattr(value, "value", value)
    if torch.is_tensor(value) or (held is value and not isinstance(value, list | dict | set)):
        return None
    return repr(tree_map_only(set, sorted, tree_map_only(torch.Tensor, lambda _: "Tensor", held)))


def setting(name: str) -> Any:
    return types.SimpleNamespace(setting=name)


@contextlib.contextmanager
def setting_context(name: str) -> Iterator[None]:
    modes = {
        "no_grad": torch.no_grad,
        "inference_mode": torch.inference_mode,
        "autocast": lambda: torch.autocast("cpu"),
    }
    dtype, deterministic = torch.get_default_dtype(), torch.are_deterministic_algorithms_enabled()
    if name == "default_float64":
        torch.set_default_dtype(torch.float64)
    if name == "deterministic":
        torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        with modes.get(name, contextlib.nullcontext)():  # type: ignore[operator]
            yield
    finally:
        torch.set_default_dtype(dtype)
        torch._C._set_deterministic_algorithms(deterministic)


def under_settings(function: Any) -> Any:
    """The function, called under each setting that is among its arguments."""

    def call(*args: Any) -> Any:
        with contextlib.ExitStack() as stack:
            for arg in args:
                if isinstance(arg, types.SimpleNamespace):
                    stack.enter_context(setting_context(arg.setting))
            return function(*args)

    return call
