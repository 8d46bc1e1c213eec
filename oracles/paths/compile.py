"""The compile path: `torch.compile`, as one whole graph."""

from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._pytree import tree_map_only

from shapefuzz.oracles.properties import SHAPE
from shapefuzz.oracles.readers import Dims, Program
from shapefuzz.oracles.variant import Variant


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


# Where in its storage a fresh result starts is the compiler's choice, and so are the conj and neg bits.
PROMISED = ("type", *SHAPE, "stride", "device", "requires_grad")
VARIANTS = (
    Variant(compile_static, PROMISED, tried_in_blame=True),
    Variant(compile_dynamic, PROMISED, tried_in_blame=True, keeps_sizes_symbolic=True),
    Variant(compile_marked, PROMISED, keeps_sizes_symbolic=True),
    *(Variant(run, PROMISED) for run in (compile_automatic, compile_globals, compile_closure, compile_attribute)),
    Variant(compile_in_fake_mode, SHAPE, real_results=False),
)
