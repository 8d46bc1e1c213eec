"""Tensors as arguments: their JSON, the source that builds them, and changes to them."""

import math
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

import torch

from shapefuzz.strategies.draw import in_turns
from shapefuzz.strategies.errors import UsageError, known_names, list_of, only_keys, require_known, typed
from shapefuzz.strategies.input_kinds import behaviour
from shapefuzz.strategies.input_kinds.base import InputKind, fields_as_json
from shapefuzz.strategies.input_kinds.layout import (
    LAYOUTS,
    contiguous,
    extent,
    laid_out,
    layouts_named,
    nominal_numel,
    resized,
    with_dim,
    with_size,
)
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.strategies.model import (
    DIM_KINDS,
    DTYPES,
    RAMP,
    VIEWS,
    Arguments,
    Given,
    Input,
    Wrapper,
    substitute,
    tensors_of,
)

MAX_TENSOR_BYTES = 1 << 24
MAX_RANK = 8
MAX_WRAPPERS = 3
# 0 to 40, in an order that spreads the first few over that range.
_OTHER_OFFSETS = tuple(17 * step % 41 for step in range(1, 42))


def _is_value(value: Any) -> bool:
    if type(value) is int:
        return -(1 << 63) <= value < 1 << 63
    return math.isfinite(value) if type(value) is float else value in ("nan", "inf", "-inf")


def _stored_traits(wrapper: Wrapper) -> dict[str, str]:
    """Format 1 has no traits of behaviour, so they are left out where a class has none."""
    return {trait: value for trait, value in wrapper.traits if behaviour.TRAITS.get(trait, [None])[0] != value}


def _format(spec: Input) -> int:
    if spec.imaginary:
        return 3
    has_behaviour = any(trait in behaviour.TRAITS for wrapper in spec.wrappers for trait in _stored_traits(wrapper))
    return 2 if has_behaviour or not all(abs(value) < 1 << 63 for value in spec.values) else 1


def _from_json(name: str, data: dict[str, Any], earlier: Arguments) -> Input:
    only_keys(data, [f.name for f in fields(Input)])
    sizes = list_of(data.get("sizes"), int, f"{name}.sizes", MAX_RANK)
    values = typed(data.get("values", list(RAMP)), list, f"{name}.values")
    if not values or not all(map(_is_value, values)):
        raise UsageError(f'{name}.values must be one or more finite numbers, or "nan", "inf" or "-inf"')
    imaginary = typed(data.get("imaginary", []), list, f"{name}.imaginary")
    if not all(_is_value(value) and not isinstance(value, str) for value in imaginary):
        raise UsageError(f"{name}.imaginary must be finite numbers")
    spec = Input(
        name,
        sizes,
        list_of(data.get("strides", list(contiguous(sizes))), int, f"{name}.strides", MAX_RANK),
        known_names(data.get("dims", ["dynamic"] * len(sizes)), "dim kind", DIM_KINDS, MAX_RANK),
        typed(data.get("offset", 0), int, f"{name}.offset"),
        data.get("dtype", "float32"),
        tuple(float(value) if isinstance(value, str) else value for value in values),
        typed(data.get("requires_grad", False), bool, f"{name}.requires_grad"),
        data.get("view"),
        data.get("alias_of"),
        data.get("same_as"),
        tuple(map(_wrapper, list_of(data.get("wrappers", []), dict, f"{name}.wrappers", MAX_WRAPPERS))),
    )
    require_known("dtype", spec.dtype, DTYPES)
    if imaginary and "complex" not in spec.dtype:
        raise UsageError(f"{name} has imaginary parts, but its dtype is {spec.dtype}")
    spec = replace(spec, imaginary=tuple(imaginary))
    if spec.view is not None:
        require_known("view", spec.view, VIEWS)
    for other in (spec.alias_of, spec.same_as):
        if other is not None:
            require_known("earlier input", other, [tensor.name for tensor in tensors_of(earlier)])
    if not len(sizes) == len(spec.strides) == len(spec.dims):
        raise UsageError(f"{name} needs one stride and one dim kind for each of its {len(sizes)} sizes")
    if min((*sizes, *spec.strides, spec.offset)) < 0:
        raise UsageError(f"{name} has a negative size, stride or offset")
    elements = max(extent(spec), nominal_numel(sizes))
    if elements * getattr(torch, spec.dtype).itemsize > MAX_TENSOR_BYTES:
        raise UsageError(f"{name} is larger than the limit of {MAX_TENSOR_BYTES} bytes for a tensor")
    return spec


def _wrapper(data: dict[str, Any]) -> Wrapper:
    require_known("subclass family", data.get("family"), FAMILIES)
    choices = FAMILIES[data["family"]].traits
    only_keys(data, ["family", *choices])
    traits = tuple((trait, data.get(trait, options[0])) for trait, options in choices.items())
    for trait, value in traits:
        require_known(trait, value, choices[trait])
    return Wrapper(data["family"], traits)


def _to_json(spec: Input) -> dict[str, Any]:
    data = fields_as_json(spec)
    if spec.strides == contiguous(spec.sizes):
        del data["strides"]
    if "values" in data:
        data["values"] = [value if math.isfinite(value) else str(value) for value in spec.values]
    if spec.wrappers:
        data["wrappers"] = [{"family": w.family, **_stored_traits(w)} for w in spec.wrappers]
    return data


def base_and_view(spec: Input) -> tuple[Input, str]:
    """For an input that is a view: the tensor that it views, and the call that makes the view."""
    sizes = spec.sizes
    if spec.view == "unflatten" and len(sizes) >= 2:
        base, call = (*sizes[:-2], sizes[-2] * sizes[-1]), f".view({list(sizes)})"
    elif spec.view == "slice" and sizes:
        return resized(spec, (sizes[0] + 1, *sizes[1:])), "[1:]"
    elif spec.view == "transpose" and sizes:
        base, call = sizes[::-1], f".permute({list(range(len(sizes)))[::-1]})"
    elif spec.view == "select":
        base, call = (2, *sizes), "[1]"
    else:
        return spec, ""
    return Input(spec.name, base, contiguous(base), (), 0, spec.dtype, spec.values, imaginary=spec.imaginary), call


def _source(spec: Input, call: Arguments) -> str:
    if spec.same_as:
        return spec.same_as
    base, view = base_and_view(spec)
    geometry = f"{list(base.sizes)}, {list(base.strides)}" + (f", {base.offset}" if base.offset else "")
    if spec.alias_of:
        return f"{spec.alias_of}.as_strided({list(spec.sizes)}, {list(spec.strides)}, {spec.offset})"
    count = max([extent(base), *(extent(other) for other in tensors_of(call) if other.alias_of == spec.name)])
    options = "" if spec.dtype == "float32" else f", torch.{spec.dtype}"
    if spec.values != RAMP:
        options += f", values={spec.values.name if isinstance(spec.values, Given) else list(spec.values)}"
    source = f"filled({count}{options})"
    if spec.imaginary:
        source = f"with_imaginary({source}, {list(spec.imaginary)})"
    if base.sizes != (count,) or base.strides != (1,) or spec.view == "strided":
        source += f".as_strided({geometry})" + ("" if spec.view == "strided" else ".detach()")
    rank = len(base.sizes)
    for wrapper in spec.wrappers:
        source = FAMILIES[wrapper.family].wrap(source, dict(wrapper.traits), rank)
    return source + (".requires_grad_()" if spec.requires_grad else "") + view


def _vary(spec: Input, call: Arguments) -> Iterator[Arguments]:
    """Change a size together with its equals, one size alone, the layout or the offset."""

    def new_sizes(start: int) -> Iterator[tuple[int, int]]:
        # Each dim starts at another place in the list, so that the first few changes differ in both.
        for row in range(start, start + 14):
            for dim, size in enumerate(spec.sizes):
                others = (size + 1, 2, 2 * size, 7, 1, 3, 11, 0, 4, 9, 5, 8, 6, 10)
                yield dim, others[(row + 3 * dim) % len(others)]

    def with_layouts(name: str) -> Iterator[Arguments]:
        return (substitute(call, laid_out(spec, layout)) for layout in layouts_named(name, len(spec.sizes))[::-1])

    together = (with_size(call, spec.sizes[dim], size) for dim, size in new_sizes(1))
    alone = (with_dim(call, spec, dim, size) for dim, size in new_sizes(0))
    laid_otherwise = in_turns(*map(with_layouts, reversed(LAYOUTS)))
    moved = (substitute(call, replace(spec, offset=offset)) for offset in _OTHER_OFFSETS)
    return in_turns(alone, together, laid_otherwise, together, moved)


TENSOR = InputKind(Input, "sizes", "x", _from_json, _source, _vary, to_json=_to_json, format=_format)
