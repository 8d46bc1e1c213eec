"""A trace's guards, and whether they accept an input."""

from collections.abc import Iterator
from typing import Any

from torch._dynamo.source import AttrSource, LocalSource, TensorProperty, TensorPropertySource
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from shapefuzz.oracles.readers.symbols import Trace
from shapefuzz.oracles.readers.tensors import inner_tensors


def guarded(value: Any, source: Any) -> Iterator[tuple[Any, Any]]:
    """What guards speak of, each with its Source. For a subclass, that is its inner tensors and its outer sizes."""
    if not is_traceable_wrapper_subclass(value):
        yield value, source
        return
    for name, inner in inner_tensors(value).items():
        yield from guarded(inner, AttrSource(source, name))
    for dim in range(value.dim()):
        yield value.size(dim), TensorPropertySource(source, TensorProperty.SIZE, dim)
        yield value.stride(dim), TensorPropertySource(source, TensorProperty.STRIDE, dim)
    yield value.storage_offset(), TensorPropertySource(source, TensorProperty.STORAGE_OFFSET)


def guard_code(trace: Trace) -> str:
    pairs = [pair for i, arg in enumerate(trace.args) for pair in guarded(arg, LocalSource(f"t{i}"))]
    guards = trace.mode.shape_env.produce_guards([v for v, _ in pairs], [s for _, s in pairs], ignore_static=False)
    return " and ".join(f"({guard})" for guard in guards) or "True"


def guards_expression(trace: Trace) -> str:
    """The same guards as torch joins them for its graph caches."""
    return trace.mode.shape_env.produce_guards_expression(trace.args, ignore_static=False) or "True"


def accepts(trace: Trace, guards: Any, args: list[Any]) -> bool:
    try:
        return bool(trace.mode.shape_env.evaluate_guards_expression(guards, args))
    except (ArithmeticError, ValueError):  # Guards run in order, and a later one may rule this input out.
        return False


def guards_accept(trace: Trace, args: list[Any]) -> bool:
    return accepts(trace, guard_code(trace), args)


def joined_guards_accept(trace: Trace, args: list[Any]) -> bool:
    return accepts(trace, guards_expression(trace), args)
