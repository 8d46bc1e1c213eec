"""A user's call of an op as a Case. Tensors are copied, so the arguments themselves are never touched."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from shapefuzz.checks.usage import copied, require_call
from shapefuzz.strategies.case.source import is_free_name
from shapefuzz.strategies.case.syntax import renamed
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.generate.builder import dtype_name
from shapefuzz.strategies.model import Argument, Case, Given, Input, Scalar, Step, Wrapper

_SHOWN_VALUES = 24


@dataclass
class Example:
    """`names` holds what the case's source refers to: the target, the data, and other objects."""

    names: dict[str, object] = field(default_factory=dict)
    inputs: list[Argument] = field(default_factory=list)
    _tensors: dict[str, torch.Tensor] = field(default_factory=dict)

    def external(self, wanted: str, value: object) -> str:
        name = wanted if is_free_name(wanted) and not wanted.endswith("_") else "target"
        while name in self.names:
            name += "_too"
        self.names[name] = value
        return name

    def tensor(self, tensor: torch.Tensor) -> Input:
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
            raise UsageError(f"an argument is a {type(tensor).__name__}; pass plain tensors, or use check_subclass")
        if tensor.device.type != "cpu" or tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
            raise UsageError(f"arguments must be dense CPU tensors; one is {tensor.layout} on {tensor.device}")
        name, plain = f"x{len(self.inputs)}", tensor.detach().resolve_conj().resolve_neg()
        storage = plain.as_strided([plain.untyped_storage().nbytes() // plain.element_size()], [1], 0)
        spec = Input(
            name, tuple(plain.shape), plain.stride(), ("dynamic",) * plain.dim(), int(plain.storage_offset()),
            dtype_name(plain), self._values(name, storage), tensor.requires_grad,
            wrappers=(Wrapper("parameter"),) * isinstance(tensor, torch.nn.Parameter),
        )  # fmt: skip
        for other_name, other in self._tensors.items():
            shares = other.untyped_storage()._cdata == plain.untyped_storage()._cdata and other.dtype == plain.dtype
            if other is tensor or (shares and not (other.requires_grad or tensor.requires_grad)):
                spec = replace(spec, same_as=other_name) if other is tensor else replace(spec, alias_of=other_name)
                break
        self._tensors[name] = tensor
        self.inputs.append(spec)
        return spec

    def _values(self, name: str, storage: torch.Tensor) -> tuple[float, ...]:
        if not storage.numel():
            return (0,)
        start = storage[:_SHOWN_VALUES]
        first = (start.real if start.is_complex() else start).double().nan_to_num(0, 0, 0).tolist()
        if storage.numel() <= _SHOWN_VALUES and not storage.is_complex() and storage.tolist() == list(map(int, first)):
            return tuple(map(int, first))
        given = Given(round(value, 3) for value in first)
        given.name = self.external(f"{name}_data", storage.clone())
        return given

    def source(self, value: object) -> str:
        """Tensors and ints become inputs; the rest are constants of the program."""
        if isinstance(value, torch.Tensor):
            return self.tensor(value).name
        if type(value) is int:
            self.inputs.append(Scalar(f"n{len(self.inputs)}", value))
            return self.inputs[-1].name
        if isinstance(value, list | tuple):
            items = "".join(f"{self.source(item)}, " for item in value)
            if hasattr(value, "_fields"):
                return f"{self.external(type(value).__name__, type(value))}({items})"
            return f"[{items}]" if isinstance(value, list) else f"({items})"
        if type(value) is dict:
            return f"{{{', '.join(f'{self._constant(key)}: {self.source(item)}' for key, item in value.items())}}}"
        return self._constant(value)

    def _constant(self, value: object) -> str:
        if (
            value is None
            or type(value) in (bool, int, str, torch.dtype)
            or (type(value) is float and math.isfinite(value))
        ):
            return repr(value)
        return self.external("constant", copied(value))

    def case(self, callee: str, args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> Case:
        require_call(args, kwargs)
        parts = list(map(self.source, args))
        for key, value in (kwargs or {}).items():
            parts.append(f"{key}={self.source(value)}" if key.isidentifier() else f"**{self.source({key: value})}")
        code = renamed(f"{callee}({', '.join(parts)})", {})
        return Case(tuple(self.inputs), (Step("v0", code),), ("v0",))
