"""The export path: `torch.export`."""

import io
from contextlib import suppress
from typing import Any

import torch
from torch.export import Dim

from shapefuzz.oracles.paths.compile import DECOMPOSED, PROMISED
from shapefuzz.oracles.readers.runs import Dims, Program, size_units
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


class Owner(torch.nn.Module):
    """A module is no input to an export, so the modules among the arguments become parts of this one."""

    def __init__(self, program: Program, args: Any) -> None:
        super().__init__()
        self.program = program
        self.parts = torch.nn.ModuleDict({str(at): a for at, a in enumerate(args) if isinstance(a, torch.nn.Module)})

    def forward(self, inputs: list[Any]) -> Any:
        return self.program(*(self.parts[str(at)] if a is None else a for at, a in enumerate(inputs)))


def without_modules(args: Any, values: Any) -> list[Any]:
    return [None if isinstance(arg, torch.nn.Module) else value for arg, value in zip(args, values, strict=True)]


def exported_owner(program: Program, args: Any, dims: Dims) -> Any:
    inputs, shapes = without_modules(args, args), without_modules(args, automatic_shapes(args, dims))
    return torch.export.export(Owner(program, args), (inputs,), dynamic_shapes=(shapes,), strict=False)


def export_module(program: Program, args: list[Any], dims: Dims) -> Any:
    """Each call runs the one export on the parameters and buffers of the modules that it is given."""
    module = exported_owner(program, args, dims).module()

    def call(*args: Any) -> Any:
        state = Owner(program, args).state_dict(keep_vars=True)
        return torch.func.functional_call(module, state, (without_modules(args, args),))

    call.graph = module.graph  # type: ignore[attr-defined]
    return call


def export_original(program: Program, dims: Dims) -> Any:
    """The modules themselves, in eager, after an export. Passed or failed, that must not have changed them."""

    def call(*args: Any) -> Any:
        with suppress(Exception):
            exported_owner(program, args, dims)
        return program(*args)

    call.graph = torch.fx.Graph()  # type: ignore[attr-defined]
    return call


_NO_CACHE = Variant(export_no_cache, PROMISED)
VARIANTS = (
    _NO_CACHE,
    Variant(export_nonstrict, PROMISED, cache_off=_NO_CACHE, tried_in_blame=True),
    Variant(export_strict, PROMISED),
    Variant(export_ranged, PROMISED, declares_ranges=True),
    # These give a functional graph, in which a view of a tensor that is written to is a value like any other.
    Variant(export_functional, PROMISED, keeps_aliasing=False, keeps_grad_mode=False),
    Variant(export_decomposed, DECOMPOSED, keeps_aliasing=False, keeps_grad_mode=False, keeps_detach=False),
    Variant(export_saved, PROMISED, takes_subclasses=False, trait="saved"),
    Variant(export_module, PROMISED, takes_modules=True),
    Variant(export_original, PROMISED, takes_modules=True, example_only=True, trait="after export"),
)
