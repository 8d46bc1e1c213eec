"""Real values as parts of a case: tensors as its inputs, and torch's functions and constants by their names."""

import ast
import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.distributed.tensor import DTensor, Placement
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import _disable_current_modes

from shapefuzz.strategies.case.allowed import callees
from shapefuzz.strategies.case.constructs import FUNCTIONS
from shapefuzz.strategies.case.source import REGIONS, namespace
from shapefuzz.strategies.case.syntax import SCALAR_FUNCTIONS
from shapefuzz.strategies.generate.builder import dtype_name
from shapefuzz.strategies.input_kinds.layout import contiguous, extent
from shapefuzz.strategies.input_kinds.state import READS
from shapefuzz.strategies.input_kinds.subclass import MESHES, PLACEMENTS, wrapper_with
from shapefuzz.strategies.input_kinds.tensor import base_and_view
from shapefuzz.strategies.model import DTYPES, IMAGINARY, RAMP, VIEWS, Argument, Input, Scalar, State, Wrapper

_MOST_VALUES = 1024
# Where Dynamo keeps the marks on a tensor.
_MARKS = {
    "_dynamo_weak_dynamic_indices": "duck", "_dynamo_dynamic_indices": "dynamic", "_dynamo_unbacked_indices": "unbacked"
}  # fmt: skip


class NotCaptured(Exception):
    """Its text says what a case cannot hold."""


@cache
def _names() -> dict[int, str]:
    """Of the functions that a case may call, by their identity. The shortest name wins."""
    regions = (context.partition("(")[0] for context in REGIONS.values())
    names, scope = {}, namespace()
    for name in sorted({*callees(), *FUNCTIONS, *SCALAR_FUNCTIONS, *regions}, key=lambda name: (-len(name), name)):
        with suppress(AttributeError, NameError):
            names[id(eval(name, scope))] = name
    return names


def name_of(function: object) -> str | None:
    if isinstance(function, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return f"torch.ops.{function}"
    return _names().get(id(function))


def constant(value: Any) -> str | None:
    """Source for a value that holds no tensor."""
    if isinstance(value, torch.dtype | torch.memory_format):
        return str(value)
    if isinstance(value, torch.device):
        return "'cpu'"
    if isinstance(value, Placement):
        return repr(value).replace("dim=", "")
    if type(value) is float and not math.isfinite(value):
        return f"float('{value}')"
    if isinstance(value, torch.Size):
        return str(list(value))
    with suppress(ValueError, SyntaxError):
        if ast.literal_eval(repr(value)) == value:
            return repr(value)
    return "..." if value is ... else None


def _hint(size: Any) -> int:
    """An unbacked size has none."""
    return int(size) if isinstance(size, int) else size.node.hint if size.node.has_hint() else 3


def _one_period(part: torch.Tensor) -> tuple[float, ...]:
    values = [value if isinstance(value, float) else int(value) for value in part.tolist()]
    texts = list(map(repr, values))
    return tuple(values[: next(n for n in range(1, len(texts) + 1) if texts[n:] == texts[: len(texts) - n])])


def _values(tensor: torch.Tensor, most: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The real and the imaginary parts at the start of its storage."""
    if is_fake(tensor) or tensor.is_meta or not tensor.untyped_storage().nbytes():
        return RAMP, IMAGINARY
    flat = torch.empty(0, dtype=tensor.dtype, device=tensor.device).set_(tensor.untyped_storage())[:most]
    return _one_period(flat.real), _one_period(flat.imag.nan_to_num()) if flat.is_complex() else ()


def _unwrapped(tensor: Any) -> tuple[torch.Tensor, tuple[Wrapper, ...]]:
    """A plain tensor with its sizes. A class of the user's own gets a generated one of its kind in its place."""
    if isinstance(tensor, DTensor):
        mesh = next((name for name, shape in MESHES.items() if shape == tuple(tensor.device_mesh.shape)), "")
        placements = [constant(placement) or "" for placement in tensor.placements]
        known = ["Partial()" if name.startswith("Partial") else name for name in (*placements, PLACEMENTS[0])]
        local = tensor._local_tensor.detach().flatten()
        whole = local[torch.arange(tensor.numel()) % len(local)] if len(local) else local.new_zeros(tensor.numel())
        return whole.view(tensor.shape), (
            wrapper_with("dtensor", mesh=mesh, placement=known[0], second_placement=known[1]),
        )
    if tensor.is_nested:
        return tensor.values().detach().clone(), (wrapper_with("jagged"),)
    if isinstance(tensor, TwoTensor):
        return tensor.a, (wrapper_with("two_tensor"),)
    if type(tensor) is torch.Tensor or is_fake(tensor):
        return tensor, ()
    if type(tensor) is torch.nn.Parameter:
        return tensor, (wrapper_with("parameter"),)
    if type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        return tensor.as_subclass(torch.Tensor), (wrapper_with("function"),)
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta"), (wrapper_with("generated"),)


def _dims(tensor: torch.Tensor, rank: int) -> tuple[str, ...]:
    kinds = ["static"] * rank
    for dim, size in enumerate(tensor.shape if is_fake(tensor) else ()):
        kinds[dim] = "static" if isinstance(size, int) else "dynamic" if size.node.has_hint() else "unbacked"
    for attribute, kind in _MARKS.items():
        for dim in getattr(tensor, attribute, ()):
            kinds[min(dim, rank - 1)] = kind
    return tuple(kinds)


def described(name: str, tensor: torch.Tensor, most_values: int = _MOST_VALUES) -> Input:
    if dtype_name(tensor) not in DTYPES or tensor.layout not in (torch.strided, torch.jagged):
        raise NotCaptured(f"a case cannot hold a tensor with {tensor.dtype} and {tensor.layout}")
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        plain, wrappers = _unwrapped(tensor)
        sizes, offset = tuple(map(_hint, plain.shape)), _hint(plain.storage_offset())
        is_unbacked = "unbacked" in (dims := _dims(tensor, len(sizes))) and is_fake(tensor)
        strides = contiguous(sizes) if is_unbacked else tuple(map(_hint, plain.stride()))
        (values, imaginary), base = _values(plain, most_values), tensor._base
        spec = Input(
            name, sizes, strides, dims, offset, dtype_name(plain), values, tensor.requires_grad,
            wrappers=wrappers, imaginary=imaginary,
        )  # fmt: skip
        if base is None or not wrappers:
            return replace(spec, view=None if base is None else "strided")
        views = (replace(spec, view=view) for view in VIEWS[1:])
        return next((view for view in views if base_and_view(view)[0].sizes == tuple(base.shape)), spec)


def _storage(tensor: torch.Tensor) -> torch.UntypedStorage | None:
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_nested
    return tensor.untyped_storage() if is_plain else None


@dataclass
class Inputs:
    """The arguments of one call of a case, as they are met.

    An op with an offset of its own can reach beyond its operand, so `storages` has inputs that hold the rest.
    """

    specs: list[Argument] = field(default_factory=list)
    storages: list[Input] = field(default_factory=list)
    tensors: dict[str, torch.Tensor] = field(default_factory=dict)

    def code_for(self, value: Any, holder: str = "argument") -> str:
        """`holder` says where the function gets the value from. One that never changes is later written out."""
        if isinstance(value, torch.Tensor):
            return self._tensor(value, is_argument=holder == "argument")
        if type(value) is int and holder == "argument":
            return self._add(Scalar(f"n{len(self.specs)}", value))
        source = constant(value)
        if source and source == repr(value) and len(source) <= 100:
            return READS[holder].format(self._add(State(f"s{len(self.specs)}", holder, source)))
        if isinstance(value, list | tuple) and not source:
            return f"[{', '.join(self.code_for(item, holder) for item in value)}]"
        if isinstance(value, dict) and not source:
            return f"{{{', '.join(f'{key!r}: {self.code_for(item, holder)}' for key, item in value.items())}}}"
        if not source:
            raise NotCaptured(f"a case cannot hold a {type(value).__name__}")
        return source

    def _add(self, spec: Argument) -> str:
        self.specs.append(spec)
        return spec.name

    def _tensor(self, tensor: torch.Tensor, is_argument: bool) -> str:
        same = next((name for name, other in self.tensors.items() if other is tensor), None)
        if same and not is_argument:
            return same
        spec = replace(described(f"x{len(self.specs)}", tensor), same_as=same)
        storage = None if same else _storage(tensor)
        for name, other in self.tensors.items() if storage is not None else ():
            if _storage(other) is storage and other.dtype == tensor.dtype and not spec.alias_of:
                spec = replace(spec, alias_of=name, view=None)
        self.tensors[spec.name] = tensor
        self._add(spec)
        length = storage.nbytes() // tensor.element_size() if storage is not None and not spec.alias_of else 0
        if extent(spec) < length <= _MOST_VALUES and not tensor.requires_grad:
            name = f"z{len(self.specs)}"
            self.storages.append(Input(name, (length,), (1,), ("static",), dtype=spec.dtype, alias_of=spec.name))
        return spec.name
