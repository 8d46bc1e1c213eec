"""Small `nn.Module`s as arguments, with their parameters and buffers."""

import ast
from dataclasses import fields, replace
from functools import lru_cache
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from shapefuzz.strategies.errors import UsageError, only_keys, require_known, typed
from shapefuzz.strategies.input_kinds.base import InputKind
from shapefuzz.strategies.model import Arguments, Module, substitute

FLOAT_DTYPES = ("float32", "float64", "float16", "bfloat16")
# The ways in which `runtime.state.Stateful` keeps something from one call to the next.
WAYS_TO_KEEP_STATE = ("in place", "assigned", "lazy buffer", "attribute", "counter")
_LONGEST_CONSTRUCTOR = 300
_LARGEST_NUMBER = 256
_MOST_ELEMENTS = 1 << 20
# The first has no sizes until it is called, and the second moves data to GPUs.
_CLASSES = [
    name
    for name, value in vars(torch.nn).items()
    if isinstance(value, type) and issubclass(value, torch.nn.Module) and not name.startswith(("Lazy", "DataParallel"))
]


class _NoNamedDevice(TorchFunctionMode):
    """A device among a constructor's arguments, in whatever place, would get past the meta device."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if kwargs and isinstance(kwargs.get("device"), str | int):
            raise ValueError("it names a device")
        return func(*args, **(kwargs or {}))


@lru_cache(1024)
def checked_constructor(text: str) -> str:
    """The call, printed afresh. It has to make a small module of `torch.nn` from literals."""
    if text in (f"Stateful({way!r})" for way in WAYS_TO_KEEP_STATE):
        return text
    if len(text) > _LONGEST_CONSTRUCTOR:
        raise UsageError(f"a module has {len(text)} characters; the limit is {_LONGEST_CONSTRUCTOR}")
    try:
        call = ast.parse(text.strip(), mode="eval").body
        if not isinstance(call, ast.Call):
            raise ValueError(text)
        args = [ast.literal_eval(argument) for argument in call.args]
        kwargs = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (ValueError, SyntaxError, TypeError):
        raise UsageError(f"write a module as a call with literals, such as Linear(3, 4), not {text!r}") from None
    name = ast.unparse(call.func)
    require_known("module", name, _CLASSES)
    numbers = (node.value for node in ast.walk(call) if isinstance(node, ast.Constant) and type(node.value) is int)
    if max(numbers, default=0) > _LARGEST_NUMBER or "device" in kwargs:
        raise UsageError(f"{text} names a device, or an int above the limit of {_LARGEST_NUMBER}")
    try:
        with torch.device("meta"), _NoNamedDevice():
            module = getattr(torch.nn, name)(*args, **kwargs)
    except Exception as error:
        raise UsageError(f"{text} cannot be built: {error}") from None
    if sum(tensor.numel() for tensor in module.state_dict().values()) > _MOST_ELEMENTS:
        raise UsageError(f"{text} exceeds the limit of {_MOST_ELEMENTS} elements")
    return ast.unparse(call)


def _from_json(name: str, data: dict[str, Any], earlier: Arguments) -> Module:
    only_keys(data, [f.name for f in fields(Module)])
    dtype = typed(data.get("dtype", Module.dtype), str, f"{name}.dtype")
    require_known("dtype", dtype, FLOAT_DTYPES)
    constructor = checked_constructor(typed(data["module"], str, f"{name}.module"))
    return Module(name, constructor, typed(data.get("training", Module.training), bool, f"{name}.training"), dtype)


def _source(spec: Module, call: Arguments) -> str:
    namespace = "torch.nn." * (spec.class_name in _CLASSES)
    return f"initialised({namespace}{spec.module}, torch.{spec.dtype}).train({spec.training})"


def in_other_mode(spec: Module, call: Arguments) -> Arguments:
    return substitute(call, replace(spec, training=not spec.training))


MODULE = InputKind(
    Module, "module", "m", _from_json, _source, vary=lambda spec, call: [in_other_mode(spec, call)], format=lambda _: 2
)
