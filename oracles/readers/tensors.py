"""Reading a real or fake tensor, or a tree of results."""

from collections import deque
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, is_traceable_wrapper_subclass


def same_storage(a: torch.Tensor, b: torch.Tensor) -> bool:
    return bool(a.untyped_storage()._cdata == b.untyped_storage()._cdata)


def geometry(tensor: torch.Tensor) -> dict[str, Any]:
    sizes = {f"size({dim})": size for dim, size in enumerate(tensor.size())}
    strides = {f"stride({dim})": stride for dim, stride in enumerate(tensor.stride())}
    return {**sizes, **strides, "storage_offset()": tensor.storage_offset()}


def round_trips(tensor: Any) -> bool:
    names, context = tensor.__tensor_flatten__()
    inners = {name: getattr(tensor, name) for name in names}
    again = type(tensor).__tensor_unflatten__(inners, context, tensor.size(), tensor.stride())
    return (type(again), again.dtype, str(geometry(again))) == (type(tensor), tensor.dtype, str(geometry(tensor)))


def queries_reaching_python(tensor: torch.Tensor) -> tuple[str, ...]:
    seen: list[str] = []

    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if args and args[0] is tensor:
                seen.append(func._opname.removeprefix("sym_"))
            return func(*args, **(kwargs or {}))

    with Spy():  # type: ignore[no-untyped-call]
        _ = tensor.size(), tensor.stride(), tensor.device, tensor.layout
    return tuple(query for query in ("size", "stride", "device", "layout") if query in seen)


def inner_tensors(tensor: Any) -> dict[str, torch.Tensor]:
    names = tensor.__tensor_flatten__()[0] if is_traceable_wrapper_subclass(tensor) else []
    return {name: getattr(tensor, name) for name in names if torch.is_tensor(getattr(tensor, name))}


def close(a: Any, b: Any, **tolerances: float) -> bool:
    """Equal within torch.testing's default tolerances, or within the `rtol` and `atol` that are given."""
    try:
        torch.testing.assert_close(a, b, equal_nan=True, **tolerances)  # type: ignore[arg-type]
    except AssertionError:
        return False
    return True


def structure(value: Any) -> Any:
    """The Python types in a result. A symbolic number counts as the number, and a tuple as a list.

    A set's numbers have no place by which to compare them, so they count here.
    """
    if isinstance(value, tuple | list | deque):
        return [structure(item) for item in value]
    if isinstance(value, set):
        return sorted(repr(item if type(item) is int else structure(item)) for item in value)
    if isinstance(value, dict):
        return {key: structure(item) for key, item in value.items()}
    return "Tensor" if torch.is_tensor(value) else type(value).__name__.removeprefix("Sym").lower()
