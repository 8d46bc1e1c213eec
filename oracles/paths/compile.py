"""The compile path: `torch.compile`. The program has to be one graph, unless it asks for a break."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch._inductor.cpu_vec_isa import pick_vec_isa
from torch._inductor.utils import fresh_cache
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._pytree import tree_map_only

from shapefuzz.oracles.properties import SHAPE
from shapefuzz.oracles.readers.gradients import with_gradients
from shapefuzz.oracles.readers.runs import Dims, Program
from shapefuzz.oracles.variant import Variant


def asks_for_a_break(code: Any) -> bool:
    """Dynamo declares that it breaks the graph at a hook on a tensor that is no input."""
    asks = any(name.endswith(("graph_break", "with_hook")) for name in getattr(code, "co_names", ()))
    return asks or any(map(asks_for_a_break, getattr(code, "co_consts", ())))


def compiled_as(
    function: Program, backend: Any, dynamic: bool | None, program: Program | None = None, on_disk: bool = False
) -> Program:
    """`function` is the program, or calls it."""
    fullgraph = not asks_for_a_break(getattr(program or function, "__code__", None))
    # At its limit of recompiles Dynamo would run eager, which agrees with itself.
    options = torch._dynamo.config.patch(
        capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True, recompile_limit=64
    )
    # Only `restarted` is about what AOTAutograd's cache serves; elsewhere it would hide what a recompile does.
    cached = torch._functorch.config.patch(enable_autograd_cache=on_disk)
    return options(cached(torch.compile(function, backend=backend, dynamic=dynamic, fullgraph=fullgraph)))  # type: ignore[no-any-return]


@contextmanager
def own_disk_cache(generates_code: bool = False) -> Iterator[None]:
    """An empty folder for torch's caches, so that no graph comes from another case or goes to the user's own runs."""
    if generates_code:
        pick_vec_isa()  # Probing the CPU takes a compile, which the usual folder has kept.
    # By itself, `fresh_cache` keeps its folder after an exception.
    with TemporaryDirectory() as folder, fresh_cache(dir=folder), torch._inductor.config.patch(compile_threads=1):
        yield


def compile_static(program: Program, backend: Any) -> Program:
    return compiled_as(program, backend, dynamic=False)


def compile_dynamic(program: Program, backend: Any) -> Program:
    return compiled_as(program, backend, dynamic=True)


def compile_automatic(program: Program, backend: Any) -> Program:
    return compiled_as(program, backend, dynamic=None)


def compile_marked(program: Program, dims: Dims, backend: Any) -> Program:
    compiled = compiled_as(program, backend, dynamic=None)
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
    compiled = compiled_as(lambda: program(*GLOBAL_ARGS), backend, dynamic=True, program=program)

    def call(*args: Any) -> dict[str, Any]:
        GLOBAL_ARGS[:] = args
        return compiled()

    return call


def compile_closure(program: Program, backend: Any) -> Program:
    held: list[Any] = []
    compiled = compiled_as(lambda: program(*held), backend, dynamic=True, program=program)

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
    compiled = compiled_as(holder.forward, backend, dynamic=True, program=program)

    def call(*args: Any) -> dict[str, Any]:
        holder.held = args
        with torch._dynamo.config.patch(force_nn_module_property_static_shapes=False):
            return compiled()

    return call


def compile_in_fake_mode(program: Program, backend: Any) -> Program:
    compiled, mode = compiled_as(program, backend, dynamic=None), FakeTensorMode()

    def call(*args: Any) -> dict[str, Any]:
        fakes = tree_map_only(torch.Tensor, mode.from_tensor, args)
        with mode:
            return compiled(*fakes)

    return call


def compile_restarted(program: Program, dims: Dims, backend: Any) -> Program:
    """Each call is as the first of a new process, which finds on disk what the earlier ones have cached."""
    dynamic = any(kind != "static" for kinds in dims for kind in kinds)

    def call(*args: Any) -> dict[str, Any]:
        torch._dynamo.reset()
        with torch._inductor.config.patch(fx_graph_cache=True):
            return compiled_as(program, backend, dynamic, on_disk=True)(*args)

    return call


@contextmanager
def overwritten(args: Any) -> Iterator[None]:
    inputs = [
        arg.detach() for arg in args if type(arg) is torch.Tensor and arg.is_floating_point() and arg.is_contiguous()
    ]
    saved = [tensor.clone() for tensor in inputs]
    for tensor in inputs:
        tensor.add_(1)
    try:
        yield
    finally:
        for tensor, values in zip(inputs, saved, strict=True):
            tensor.copy_(values)


def unless_noticed(function: Program, args: Any) -> dict[str, Any] | None:
    """The results and gradients with the inputs overwritten, or None if autograd notices, which is right."""
    try:
        return with_gradients(function, overwritten)(*args)
    except RuntimeError as error:
        # The second wording is for a view from an op that returns several.
        if not any(text in str(error) for text in ("modified by an inplace operation", "been modified inplace")):
            raise
    return None


def overwriting_fools_eager(program: Program, args: Any) -> bool:
    """Some eager ops save an input without its version. The compiler is not to blame for their gradients."""
    if (unnoticed := unless_noticed(program, args)) is None:
        return False
    pairs = zip(unnoticed.get("gradients", ()), with_gradients(program)(*args).get("gradients", ()), strict=True)
    plain = [(first.to_dense(), second.to_dense()) for first, second in pairs if type(first) is torch.Tensor]
    return not all(torch.allclose(first, second, rtol=0, atol=0, equal_nan=True) for first, second in plain)


def compile_overwritten(program: Program, backend: Any) -> Program:
    """The inputs change between the forward and the backward pass, which has to notice that or not need them.

    The program is run several times, so it must not write to its inputs.
    """
    compiled = compiled_as(program, backend, dynamic=False)

    def call(*args: Any) -> dict[str, Any]:
        results = None if overwriting_fools_eager(program, args) else unless_noticed(compiled, args)
        return with_gradients(compiled)(*args) if results is None else results

    return call


# Where in its storage a fresh result starts is the compiler's choice, and so are the conj and neg bits.
PROMISED = ("type", *SHAPE, "stride", "device", "requires_grad")
# A decomposition may lay its result out as it likes.
DECOMPOSED = tuple(name for name in PROMISED if name != "stride")
VARIANTS = (
    Variant(compile_static, PROMISED, tried_in_blame=True),
    Variant(compile_dynamic, PROMISED, tried_in_blame=True, keeps_sizes_symbolic=True),
    Variant(compile_marked, PROMISED, keeps_sizes_symbolic=True),
    *(Variant(run, PROMISED) for run in (compile_automatic, compile_globals, compile_closure, compile_attribute)),
    # A kernel that a backend has generated would read memory that fake tensors do not have.
    Variant(compile_in_fake_mode, SHAPE, real_results=False, keeps_aliasing=False, backend="aot_eager"),
    Variant(compile_overwritten, PROMISED, runs_twice=True, trait="overwritten input"),
    Variant(compile_restarted, PROMISED, trait="disk cache"),
)
