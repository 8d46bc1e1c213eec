"""The fake path: FakeTensorMode with the dispatch cache off."""

from types import SimpleNamespace
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.source import LocalSource
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, StatelessSymbolicContext
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from shapefuzz.oracles.readers.runs import Dims, Program
from shapefuzz.oracles.readers.symbols import Trace
from shapefuzz.oracles.variant import Variant


def new_mode(env: ShapeEnv | None, in_cpp: bool = False) -> FakeTensorMode:
    """Where torch has fake tensors in both Python and C++, the choice is ours and not the environment's."""
    choice = {"use_cpp_fake_tensor": in_cpp} if hasattr(torch._dynamo.config, "use_cpp_fake_tensor") else {}
    with torch._dynamo.config.patch(choice):
        return FakeTensorMode(shape_env=env, allow_non_fake_inputs=True)


def fake_mode(cache: bool) -> FakeTensorMode:
    FakeTensorMode.cache_clear()
    mode = new_mode(ShapeEnv())
    mode.cache_enabled = cache
    return mode


def static_fakes(mode: FakeTensorMode, args: list[Any]) -> list[Any]:
    return [mode.from_tensor(arg, static_shapes=True) if torch.is_tensor(arg) else arg for arg in args]


def symbolic_fakes(mode: Any, args: list[Any], dims: Dims) -> list[Any]:
    def convert(arg: Any, source: Any, kinds: list[str]) -> Any:
        if isinstance(arg, int):
            return mode.shape_env.create_unspecified_symint_and_symbol(arg, source, DimDynamic.DYNAMIC)
        if is_traceable_wrapper_subclass(arg):
            return mode.from_tensor(arg, source=source, static_shapes=set(kinds) <= {"static"})
        members = DimDynamic.__members__
        sizes = [members.get(kind.upper()) or members["SIZE_LIKE_UNBACKED"] for kind in kinds]
        fake = mode.from_tensor(arg, source=source, symbolic_context=StatelessSymbolicContext(sizes))
        # For a 0-d input torch makes a backed symbol of the value, which only Dynamo knows how to guard.
        fake.item_memo = None
        return fake

    return [convert(arg, LocalSource(f"t{i}"), dims[i]) for i, arg in enumerate(args)]


def run_static(program: Program, mode: FakeTensorMode, fakes: list[Any]) -> Trace:
    with mode:
        return SimpleNamespace(mode=mode, args=fakes, out=program(*fakes))


def run_symbolic(program: Program, mode: FakeTensorMode, fakes: list[Any]) -> Trace:
    with mode, enable_python_dispatcher():
        return SimpleNamespace(mode=mode, args=fakes, out=program(*fakes))


def warm_up(program: Program, mode: Any, fakes: list[Any]) -> None:
    with mode, enable_python_dispatcher(), mode.shape_env.ignore_fresh_unbacked_symbols():
        program(*fakes)
    for fake in filter(torch.is_tensor, fakes):
        # Memoised data-dependent results would hand the next run symbols that it never bound.
        fake.item_memo = fake.nonzero_memo = fake.unique_memo = fake.unique_consecutive_memo = None


def fake_static(program: Program, args: list[Any]) -> Trace:
    mode = fake_mode(cache=False)
    return run_static(program, mode, static_fakes(mode, args))


def fake_symbolic(program: Program, args: list[Any], dims: Dims) -> Trace:
    mode = fake_mode(cache=False)
    return run_symbolic(program, mode, symbolic_fakes(mode, args, dims))


def fake_warm(program: Program, args: list[Any], dims: Dims, cache: bool = False) -> Trace:
    mode = fake_mode(cache)
    fakes = symbolic_fakes(mode, args, dims)
    warm_up(program, mode, fakes)
    return run_symbolic(program, mode, fakes)


def fake_with_data(program: Program, args: list[Any], dims: Dims) -> Trace:
    """As draft export runs it: real values ride along, and answer what depends on data."""
    with torch._functorch.config.patch(fake_tensor_propagate_real_tensors=True):
        return fake_symbolic(program, args, dims)


def fake_refaked(program: Program, args: list[Any], dims: Dims) -> Trace:
    """The tensors are fake already, with the symbols of another ShapeEnv, as where one trace starts a second."""
    backed = [[kind.replace("unbacked", "dynamic") for kind in kinds] for kinds in dims]
    fakes = symbolic_fakes(fake_mode(cache=False), args, backed)
    foreign = [fake if torch.is_tensor(fake) else arg for arg, fake in zip(args, fakes, strict=True)]
    return fake_symbolic(program, foreign, dims)


def fake_cpp(program: Program, args: list[Any], dims: Dims) -> Trace:
    mode = new_mode(ShapeEnv(), in_cpp=True)
    with torch._dynamo.config.patch(use_cpp_fake_tensor=True):
        return run_symbolic(program, mode, symbolic_fakes(mode, args, dims))


def fake_cuda(program: Program, args: list[Any], dims: Dims, cache: bool = False) -> Trace:
    mode = fake_mode(cache)
    fakes = symbolic_fakes(mode, args, dims)
    for fake in filter(torch.is_tensor, fakes):
        # A 0-d tensor may stay on the CPU beside cuda ones.
        fake.fake_device = torch.device("cuda:0" if fake.dim() or fake is fakes[0] else "cpu")
    warm_up(program, mode, fakes)
    return run_symbolic(program, mode, fakes)


STATIC_TRACE = Variant(fake_static, tried_in_blame=True, same_ops=True)
SYMBOLIC_TRACE = Variant(fake_symbolic, tried_in_blame=True, keeps_sizes_symbolic=True)
WARM_TRACE = Variant(fake_warm)
CUDA_TRACE = Variant(fake_cuda, has_real_run=False, takes_subclasses=False)
VARIANTS = (
    STATIC_TRACE,
    SYMBOLIC_TRACE,
    WARM_TRACE,
    Variant(fake_with_data),
    Variant(fake_cpp, trait="C++ fakes"),
    Variant(fake_refaked, trait="fake inputs"),
    CUDA_TRACE,
)
