"""Functions that read one property of a tensor or a trace. They need torch only: reproducers copy them."""

import functools
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from types import SimpleNamespace
from typing import Any

import torch
from torch._dynamo.source import AttrSource, LocalSource, TensorProperty, TensorPropertySource
from torch._guards import detect_fake_mode
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP, statically_known_false, statically_known_true
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes, is_traceable_wrapper_subclass
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.printers import PythonPrinter

Program = Callable[..., dict[str, Any]]
Dims = list[list[str]]
# `mode`, `args` and `out`; and `graph` where there is one to replay.
Trace = SimpleNamespace
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def attempt(run: Callable[[], object]) -> str:
    try:
        run()
    except Exception as error:
        error.__suppress_context__ = False  # Dynamo hides what it has wrapped.
        traceback.print_exc()
        return f"raises {type(error).__name__}"
    return "returns"


@functools.lru_cache(1024)
def code_of(expression: str) -> Any:
    return compile(expression, "<string>", "eval")


def source_name(source: Any) -> str:
    return str(source.name() if callable(source.name) else source.name)


def read_source(source: Any, args: list[Any]) -> Any:
    return eval(code_of(source_name(source)), {"L": {f"t{i}": arg for i, arg in enumerate(args)}})


def symbol_values(trace: Trace, args: list[Any]) -> dict[str, Any]:
    values = {}
    for symbol, sources in trace.mode.shape_env.var_to_sources.items():
        # Guards speak of the inputs themselves, so a view's base is the last resort.
        for source in sorted(sources, key=lambda source: "_base" not in str(source)):
            if not source.is_ephemeral():
                values[symbol.name] = read_source(source, args)
    return values


def numbers_in(tree: Any) -> list[Any]:
    return [n for leaf in tree_leaves(tree) for n in (leaf.shape if torch.is_tensor(leaf) else [leaf])]


def has_symbols(tree: Any) -> bool:
    return any(isinstance(n, SYMBOLIC) and n.node.expr.free_symbols for n in numbers_in(tree))


def has_unbacked_symbols(env: Any) -> bool:
    return any(map(env.is_unbacked_symint, env.var_to_range))


def unbacked_values(trace: Trace, args: list[Any], out: dict[str, Any]) -> dict[str, Any]:
    """The value that each data-dependent symbol has in a real run."""
    pairs = zip(numbers_in([list(trace.args), trace.out]), numbers_in([args, out]), strict=False)
    found = [(str(n.node._expr), real) for n, real in pairs if isinstance(n, SYMBOLIC) and n.node._expr.is_Symbol]
    return {name: real for name, real in reversed(found) if name.startswith(("u", "zuf"))}


def substituted(expr: Any, symbols: dict[str, Any]) -> Any:
    try:
        return eval(str(expr.subs({s: eval(s.name, {}, symbols) for s in expr.free_symbols})), {})
    except (AssertionError, TypeError) as error:
        raise ArithmeticError(f"{expr} is not defined here") from error


@functools.lru_cache(4096)
def as_python(expr: Any) -> Callable[[dict[str, Any]], Any]:
    try:
        return functools.partial(eval, compile(PythonPrinter().doprint(expr), "<expression>", "eval"), SYMPY_INTERP)
    except (TypeError, AssertionError, NotImplementedError, SyntaxError):  # Not every expression can be printed.
        return functools.partial(substituted, expr)


def concrete(value: Any, symbols: dict[str, Any]) -> Any:
    if isinstance(value, tuple):
        return tuple(concrete(item, symbols) for item in value)
    return as_python(value.node.expr)(symbols) if isinstance(value, SYMBOLIC) else value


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


def hints_of(env: Any) -> Any:
    return env.backed_var_to_val if hasattr(env, "backed_var_to_val") else env.var_to_val


def guards_accept(trace: Trace, args: list[Any]) -> bool:
    return accepts(trace, guard_code(trace), args)


def joined_guards_accept(trace: Trace, args: list[Any]) -> bool:
    return accepts(trace, guards_expression(trace), args)


def wrong_sources(trace: Trace, args: list[Any]) -> list[str]:
    """The backed symbols in use that have no Source, or one that does not give their value."""
    env = trace.mode.shape_env
    hints = hints_of(env)
    used = {s for n in numbers_in([trace.args, trace.out]) if isinstance(n, SYMBOLIC) for s in n.node.expr.free_symbols}
    wrong = []
    # The ragged size of a jagged tensor is a token and no number, so no input could give it.
    for symbol in sorted((s for s in used & hints.keys() if hints[s].is_Number), key=str):
        found = [read_source(s, args) for s in env.var_to_sources.get(symbol, []) if not s.is_ephemeral()]
        if set(found) != {hints[symbol]}:
            wrong.append(f"{symbol} is {hints[symbol]}, its sources give {found}")
    bindable = [None if type(fake) is int or inner_tensors(fake) else fake for fake in trace.args]
    bound = env.bind_symbols(bindable, args)
    return wrong + [f"{s} is {hints[s]}, bind_symbols gives {n}" for s, n in bound.items() if hints.get(s, n) != n]


def same_storage(a: torch.Tensor, b: torch.Tensor) -> bool:
    return bool(a.untyped_storage()._cdata == b.untyped_storage()._cdata)


def geometry(tensor: torch.Tensor) -> dict[str, Any]:
    sizes = {f"size({dim})": size for dim, size in enumerate(tensor.size())}
    strides = {f"stride({dim})": stride for dim, stride in enumerate(tensor.stride())}
    return {**sizes, **strides, "storage_offset()": tensor.storage_offset()}


def input_nodes(args: list[Any], tensor: torch.Tensor) -> list[str]:
    """The sizes of the tensor that are the very SymNode of an input's size. A specialised one may be an int."""
    nodes = [n.node for n in numbers_in(args) if has_symbols(n)]
    sizes: dict[str, Any] = {f"size({dim})": size for dim, size in enumerate(tensor.shape) if has_symbols(size)}
    return [name for name, size in sizes.items() if any(size.node is node for node in nodes)]


def foreign_nodes(trace: Trace) -> int:
    return sum(isinstance(n, SYMBOLIC) and n.node.shape_env is not trace.mode.shape_env for n in numbers_in(trace.out))


def expressions(tensor: torch.Tensor) -> tuple[Any, ...]:
    """Sizes, strides, offset and storage bytes, as sympy holds them."""
    numbers = [*tensor.shape, *tensor.stride(), tensor.storage_offset(), tensor.untyped_storage().nbytes()]
    return tuple(n.node.expr if isinstance(n, SYMBOLIC) else n for n in numbers)


def value_range(number: Any) -> tuple[float, float]:
    if not isinstance(number, SYMBOLIC):
        return number, number
    if isinstance(number, torch.SymBool):
        return int(statically_known_true(number)), int(not statically_known_false(number))
    bounds = number.node.shape_env.bound_sympy(number.node.expr)
    return (float(bounds.lower), float(bounds.upper)) if bounds else (float("-inf"), float("inf"))


def watch_pauses(program: Program) -> list[str]:
    """A list that collects the graph nodes made while the program has tracing paused."""
    pause = program.__globals__["disable_proxy_modes_tracing"]
    leaked: list[str] = []

    @contextmanager
    def watched() -> Iterator[None]:
        mode = get_proxy_mode()
        before = len(mode.tracer.graph.nodes) if mode else 0
        with pause():
            yield
        leaked.extend(str(node) for node in (list(mode.tracer.graph.nodes)[before:] if mode else []))

    program.__globals__["disable_proxy_modes_tracing"] = watched
    return leaked


def watch_mutation(program: Program, mutated: list[bool]) -> Program:
    """The program, noting in `mutated` which arguments its last run wrote to."""

    def watched(*args: Any) -> dict[str, Any]:
        before = [getattr(arg, "_version", 0) for arg in args]
        out = program(*args)
        mutated[:] = [getattr(arg, "_version", 0) != version for arg, version in zip(args, before, strict=True)]
        return out

    return watched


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


def compilations() -> int:
    return int(torch._dynamo.utils.counters["stats"]["unique_graphs"])


def recording(backend: str, graphs: list[Any]) -> Callable[..., Any]:
    """The backend, noting the fake values and the ShapeEnv of each graph that it is given."""

    def compile_graph(graph: torch.fx.GraphModule, example_inputs: list[Any]) -> Any:
        # Dynamo may empty the graph later.
        values = {node.name: node.meta.get("example_value") for node in graph.graph.nodes}
        outputs = [values[node.name] for node in graph.graph.output_node().all_input_nodes]
        graphs.append(SimpleNamespace(values=values, outputs=outputs, env=detect_fake_mode().shape_env))  # type: ignore[union-attr]
        return torch._dynamo.lookup_backend(backend)(graph, example_inputs)

    return compile_graph


def roundabout_sizes(recorded: Any) -> list[tuple[str, int]]:
    """Output sizes that are more than a symbol, yet have just the value of the one symbol in them."""
    numbers = numbers_in(recorded.outputs)
    sizes = [n.node for n in numbers if isinstance(n, torch.SymInt) and len(n.node.expr.free_symbols) == 1]
    hints = hints_of(recorded.env)
    return [
        (str(n.expr), n.hint) for n in sizes if not n.expr.is_Symbol and n.hint == hints.get(*n.expr.free_symbols, -1)
    ]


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


def size_units(args: list[Any], dims: Dims) -> dict[int, int]:
    """For each dynamic size, the smallest dynamic size that divides it."""
    free = [arg.size(d) for arg, kinds in zip(args, dims, strict=True) for d, k in enumerate(kinds) if k != "static"]
    return {size: min(n for n in free if n > 1 and size % n == 0) for size in free if size > 1}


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


def runtime_asserts(env: Any) -> list[Any]:
    return [check for checks in env.deferred_runtime_asserts.values() for check in checks]


def runtime_assert(trace: Trace, position: int) -> Any:
    env = trace.mode.shape_env
    return env.create_symboolnode(runtime_asserts(env)[position].expr)


def drawn_like(result: torch.Tensor, seed: int) -> torch.Tensor:
    """For a tangent, which must not depend on the result's values, or a zero result would hide its gradient."""
    with _disable_current_modes():  # To a mode that follows the program, this is no random op.
        generator, dtype = torch.Generator().manual_seed(seed), torch.cfloat if result.is_complex() else torch.float
        return torch.randn(result.shape, dtype=dtype, generator=generator).to(result.dtype)


def without_partial(result: Any) -> Any:
    """AOTAutograd would sum a Partial tangent over the ranks, which the fake process group cannot do."""
    if not any(placement.is_partial() for placement in getattr(result, "placements", ())):
        return result
    placements = [torch.distributed.tensor.Replicate() if p.is_partial() else p for p in result.placements]
    local, mesh = result.to_local(), result.device_mesh
    return type(result).from_local(local, mesh, placements, shape=result.shape, stride=result.stride())


def subclass_tangent(result: Any, seed: int) -> Any:
    """A tensor of the result's class with drawn data. It is the result itself if the class cannot be written to."""
    with suppress(Exception):
        copy = result.clone()
        data = copy._values if copy.is_nested else getattr(copy, "_local_tensor", copy)
        data.copy_(drawn_like(data, seed))
        if type(copy) is type(result):
            return copy
    return result


def tangent(result: torch.Tensor, position: int) -> Any:
    """Every other plain one has its dims the other way round in memory."""
    with torch._C.DisableTorchFunctionSubclass():
        if type(result.detach()) is not torch.Tensor or result.is_nested:
            return subclass_tangent(without_partial(result.detach()), position)
        order = list(range(result.dim()))[:: 1 if position % 2 else -1]
        return drawn_like(result, position).permute(order).clone(memory_format=torch.contiguous_format).permute(order)


def with_gradients(
    function: Program,
    around_backward: Callable[[Any], Any] = nullcontext,
    tangent_of: Callable[[torch.Tensor, int], torch.Tensor] = tangent,
) -> Program:
    def run(*args: Any) -> dict[str, Any]:
        parameters = [p for arg in args if isinstance(arg, torch.nn.Module) for p in arg.parameters()]
        wanted = [leaf for leaf in (*args, *parameters) if torch.is_tensor(leaf) and leaf.requires_grad]
        out = dict(function(*args))
        results = [t for t in tree_leaves(out) if torch.is_tensor(t) and t.requires_grad]
        if results and wanted and "gradients" not in out:
            tangents = [tangent_of(result, position) for position, result in enumerate(results)]
            with around_backward(args):
                out["gradients"] = torch.autograd.grad(results, wanted, tangents, materialize_grads=True)
        return out

    return run
