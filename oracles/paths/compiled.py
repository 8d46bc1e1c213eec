"""The variants of the compile and export paths. Torch only: reproducers inline these definitions."""

from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.export import Dim
from torch.utils._pytree import tree_leaves, tree_map_only

from shapefuzz.oracles.paths.traced import Dims, Program


def whole_graph(function: Program, backend: Any, dynamic: bool | None) -> Program:
    capture = torch._dynamo.config.patch(capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True)
    # The cache on disk would carry a graph over from another case, or into the user's own runs.
    afresh = torch._functorch.config.patch(enable_autograd_cache=False)
    return capture(afresh(torch.compile(function, backend=backend, dynamic=dynamic, fullgraph=True)))  # type: ignore[no-any-return]


def compile_static(program: Program, backend: Any) -> Program:
    return whole_graph(program, backend, dynamic=False)


def compile_dynamic(program: Program, backend: Any) -> Program:
    return whole_graph(program, backend, dynamic=True)


def compile_automatic(program: Program, backend: Any) -> Program:
    return whole_graph(program, backend, dynamic=None)


def compile_marked(program: Program, dims: Dims, backend: Any) -> Program:
    compiled = whole_graph(program, backend, dynamic=None)
    marks = {
        "duck": torch._dynamo.maybe_mark_dynamic,
        "dynamic": torch._dynamo.mark_dynamic,
        "unbacked": torch._dynamo.decorators.mark_unbacked,
    }

    def call(*args: Any) -> dict[str, Any]:
        for arg, kinds in zip(args, dims, strict=True):
            # The kinds are those of a jagged tensor's values, which lack its batch dim.
            for dim, kind in enumerate(kinds, start=int(getattr(arg, "is_nested", False))):
                if kind == "unbacked" or (kind != "static" and isinstance(arg.size(dim), int) and arg.size(dim) > 1):
                    marks[kind](arg, dim)
        return compiled(*args)

    return call


GLOBAL_ARGS: list[Any] = []


def compile_globals(program: Program, backend: Any) -> Program:
    compiled = whole_graph(lambda: program(*GLOBAL_ARGS), backend, dynamic=True)

    def call(*args: Any) -> dict[str, Any]:
        GLOBAL_ARGS[:] = args
        return compiled()

    return call


def compile_closure(program: Program, backend: Any) -> Program:
    held: list[Any] = []
    compiled = whole_graph(lambda: program(*held), backend, dynamic=True)

    def call(*args: Any) -> dict[str, Any]:
        held[:] = args
        return compiled()

    return call


def compile_attribute(program: Program, backend: Any) -> Program:
    class Holder(torch.nn.Module):
        held: Any

        def forward(self) -> dict[str, Any]:
            return program(*self.held)

    holder = Holder()
    compiled = whole_graph(holder.forward, backend, dynamic=True)

    def call(*args: Any) -> dict[str, Any]:
        holder.held = args
        with torch._dynamo.config.patch(force_nn_module_property_static_shapes=False):
            return compiled()

    return call


def compile_in_fake_mode(program: Program, backend: Any) -> Program:
    compiled, mode = whole_graph(program, backend, dynamic=None), FakeTensorMode()

    def call(*args: Any) -> dict[str, Any]:
        fakes = tree_map_only(torch.Tensor, mode.from_tensor, args)
        with mode:
            return compiled(*fakes)

    return call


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


def export_decomposed(program: Program, args: list[Any], dims: Dims) -> Any:
    return exported(program, args, automatic_shapes(args, dims)).run_decompositions({}).module()


def size_units(args: list[Any], dims: Dims) -> dict[int, int]:
    """For each dynamic size, the smallest dynamic size that divides it."""
    free = [arg.size(d) for arg, kinds in zip(args, dims, strict=True) for d, k in enumerate(kinds) if k != "static"]
    return {size: min(n for n in free if n > 1 and size % n == 0) for size in free if size > 1}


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


def with_gradients(function: Program) -> Program:
    def run(*args: Any) -> dict[str, Any]:
        wanted = [arg for arg in args if torch.is_tensor(arg) and arg.requires_grad]
        out = dict(function(*args))
        results = [t for t in tree_leaves(out) if torch.is_tensor(t) and t.requires_grad]
        if results and wanted:
            with torch._C.DisableTorchFunctionSubclass():
                seeds = [t.detach() for t in results]
            out["gradients"] = torch.autograd.grad(results, wanted, seeds, materialize_grads=True)
        return out

    return run
