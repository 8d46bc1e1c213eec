"""The export path: `torch.export`."""

import io
from typing import Any

import torch
from torch.export import Dim

from shapefuzz.oracles.paths.compile import DECOMPOSED, PROMISED
from shapefuzz.oracles.readers import Dims, Program, size_units
from shapefuzz.oracles.variant import Variant


def exported(program: Program, args: list[Any], shapes: list[Any], strict: bool = False) -> Any:
    class Module(torch.nn.Module):
        forward = staticmethod(program)

    return torch.export.export(Module(), tuple(args), dynamic_shapes=tuple(shapes), strict=strict)


def automatic_shapes(args: list[Any], dims: Dims) -> list[Any]:
    return [
        [Dim.STATIC if kind == "static" else Dim.AUTO for kind in kinds] if torch.is_tensor(arg) else Dim.AUTO
        for arg, kinds in zip(args, dims, strict=True)
    ]


def export_nonstrict(program: Program, args: list[Any], dims: Dims) -> Any:
    return exported(program, args, automatic_shapes(args, dims)).module()


def export_no_cache(program: Program, args: list[Any], dims: Dims) -> Any:
    with torch._dynamo.config.patch(fake_tensor_cache_enabled=False):
        return export_nonstrict(program, args, dims)


def export_strict(program: Program, args: list[Any], dims: Dims) -> Any:
    return exported(program, args, automatic_shapes(args, dims), strict=True).module()


def export_functional(program: Program, args: list[Any], dims: Dims) -> Any:
    return exported(program, args, automatic_shapes(args, dims)).run_decompositions({}).module()


def export_decomposed(program: Program, args: list[Any], dims: Dims) -> Any:
    return exported(program, args, automatic_shapes(args, dims)).run_decompositions().module()


def export_saved(program: Program, args: list[Any], dims: Dims) -> Any:
    file = io.BytesIO()
    torch.export.save(exported(program, args, automatic_shapes(args, dims)), file)
    file.seek(0)
    return torch.export.load(file).module()


def export_ranged(program: Program, args: list[Any], dims: Dims) -> Any:
    """Export with named dims from 1 to 64; a size that is a multiple of another is declared so."""
    named: dict[int, Any] = {}
    for size, unit in sorted(size_units(args, dims).items()):
        named[size] = Dim(f"n{size}", min=1, max=64) if size == unit else size // unit * named[unit]
    shapes = [
        [None if kind == "static" else named.get(arg.size(dim)) for dim, kind in enumerate(kinds)] or None
        for arg, kinds in zip(args, dims, strict=True)
    ]
    return exported(program, args, shapes).module()


_NO_CACHE = Variant(export_no_cache, PROMISED)
VARIANTS = (
    _NO_CACHE,
    Variant(export_nonstrict, PROMISED, cache_off=_NO_CACHE, tried_in_blame=True),
    Variant(export_strict, PROMISED),
    Variant(export_ranged, PROMISED, declares_ranges=True),
    # These give a functional graph, in which a view of a tensor that is written to is a value like any other.
    Variant(export_functional, PROMISED, keeps_aliasing=False),
    Variant(export_decomposed, DECOMPOSED, keeps_aliasing=False),
    Variant(export_saved, PROMISED, takes_subclasses=False, trait="saved"),
)
