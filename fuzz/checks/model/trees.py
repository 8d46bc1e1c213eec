"""Finding the tensors in whatever a model takes, returns or holds."""

import dataclasses
import inspect
import random
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy
import torch

PLAIN_VALUES = (bool, int, float, complex, str, type(None))
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def is_record(value: object) -> bool:
    """An instance of a class of the user's or of a library, such as a KV cache. It is walked by its attributes."""
    package = type(value).__module__.partition(".")[0]
    is_ours_to_open = package not in {*sys.stdlib_module_names, "torch"} - {"types", "argparse"}
    is_ours_to_open |= isinstance(value, torch.distributions.Distribution)
    has_attributes = hasattr(value, "__dict__") or bool(slots_of(value))
    return is_ours_to_open and has_attributes and not isinstance(value, type | torch.Tensor)


def slots_of(value: object) -> list[str]:
    """Those that are set."""
    declared = (vars(kind) for kind in type(value).__mro__ if "__slots__" in vars(kind))
    names = (name for members in declared for name, member in members.items() if inspect.ismemberdescriptor(member))
    return [name for name in names if hasattr(value, name)]


def _attributes(record: object) -> list[tuple[str, Any]]:
    slots = {name: getattr(record, name) for name in slots_of(record)}
    return [(f".{name}", item) for name, item in (getattr(record, "__dict__", {}) | slots).items()]


def _children(value: Any) -> list[tuple[str, Any]] | None:
    """Each with the Python that reaches it from `value`."""
    if isinstance(value, Mapping):
        return [(f"[{key!r}]", item) for key, item in value.items()]
    if isinstance(value, list | tuple | deque):
        return [(f"[{position}]", item) for position, item in enumerate(value)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type | torch.Tensor):
        return [(f".{field.name}", getattr(value, field.name, None)) for field in dataclasses.fields(value)]
    return None


def leaves(value: Any, address: str, above: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Tensors, modules and plain values, each with an expression for it.

    A record within `value`, such as a cache, gives no plain values: it may set flags of its own while it is compiled.
    """
    if isinstance(value, (torch.Tensor, torch.nn.Module, *PLAIN_VALUES)):
        yield address, value
    elif id(value) in above:
        return
    elif (children := _children(value)) is not None:
        for step, child in children:
            yield from leaves(child, address + step, (*above, id(value)))
    elif isinstance(value, numpy.ndarray) and value.dtype.kind not in "biufc":
        yield from leaves(value.tolist(), f"{address}.tolist()", (*above, id(value)))
    elif hasattr(value, "__array__"):
        yield f"torch.as_tensor({address})", torch.as_tensor(value)
    elif is_record(value):
        for step, child in _attributes(value):
            found = leaves(child, address + step, (*above, id(value)))
            yield from ((at, leaf) for at, leaf in found if not (above and isinstance(leaf, PLAIN_VALUES)))


def counters(value: Any, address: str, above: tuple[int, ...] = ()) -> Iterator[tuple[str, int]]:
    """The ints and bools in containers and records, and an int for the state of each `random.Random`."""
    if isinstance(value, int):
        yield address, value
    elif type(value) is random.Random:
        yield f"hash({address}.getstate()[1])", hash(value.getstate()[1])
    elif id(value) not in above and not isinstance(value, torch.nn.Module):
        for step, child in _children(value) or (_attributes(value) if is_record(value) else []):
            yield from counters(child, address + step, (*above, id(value)))


def tensors(value: Any, address: str) -> dict[str, torch.Tensor]:
    return {at: leaf for at, leaf in leaves(value, address) if isinstance(leaf, torch.Tensor)}


def is_wrapper(tensor: torch.Tensor) -> bool:
    return type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def same_bits(a: torch.Tensor, b: torch.Tensor) -> bool:
    """No write is too small to count, and a NaN that stays is none."""

    def bits(tensor: torch.Tensor) -> torch.Tensor:
        tensor = tensor.detach().resolve_conj().resolve_neg()
        tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
        return tensor if tensor.is_quantized else tensor.view(_INTEGERS[tensor.element_size()])

    return a.dtype == b.dtype and bits(a).equal(bits(b))


def dense_parts(tensor: Any, address: str) -> Iterator[tuple[str, torch.Tensor]]:
    """Copies of the plain tensors that hold its data."""
    if type(tensor).__name__ == "AsyncCollectiveTensor":  # A compiled graph has waited already.
        yield from dense_parts(tensor.wait(), address)
    elif hasattr(tensor, "__tensor_flatten__"):
        for name in tensor.__tensor_flatten__()[0]:
            if isinstance(inner := getattr(tensor, name), torch.Tensor):
                yield from dense_parts(inner, f"{address}.{name}")
    elif tensor.is_nested:
        yield f"{address}.to_padded_tensor(0)", tensor.detach().to_padded_tensor(0)
    elif tensor.layout != torch.strided:
        yield f"{address}.to_dense()", tensor.detach().to_dense()
    elif tensor.is_quantized:
        yield f"{address}.dequantize()", tensor.dequantize()
    else:
        copy = tensor.detach().clone()
        yield address, copy if is_wrapper(copy) or type(copy) is torch.Tensor else copy.as_subclass(torch.Tensor)
