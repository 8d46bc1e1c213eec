"""The cached path: fake tensors with the dispatch cache on. Each variant is held against a run with it off."""

from contextlib import ExitStack, suppress
from typing import Any

from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from shapefuzz.oracles.paths import fake
from shapefuzz.oracles.paths.fake import (
    fake_cuda,
    fake_mode,
    fake_warm,
    new_mode,
    run_static,
    run_symbolic,
    static_fakes,
    symbolic_fakes,
)
from shapefuzz.oracles.readers.runs import Dims, Program
from shapefuzz.oracles.readers.symbols import Trace
from shapefuzz.oracles.variant import Variant
from shapefuzz.strategies.case.runtime.state import setting_context


def cached_static(program: Program, args: list[Any]) -> Trace:
    mode = fake_mode(cache=True)
    fakes = static_fakes(mode, args)
    run_static(program, mode, fakes)
    return run_static(program, mode, fakes)


def cached_cold(program: Program, args: list[Any], dims: Dims) -> Trace:
    mode = fake_mode(cache=True)
    return run_symbolic(program, mode, symbolic_fakes(mode, args, dims))


def cached_warm(program: Program, args: list[Any], dims: Dims) -> Trace:
    return fake_warm(program, args, dims, cache=True)


def cached_twin(program: Program, args: list[Any], twin: Program, twin_args: list[Any]) -> Trace:
    mode = fake_mode(cache=True)
    with suppress(Exception):  # A twin need not be valid; what it cached until then stays.
        run_static(twin, mode, static_fakes(mode, twin_args))
    return run_static(program, mode, static_fakes(mode, args))


def cached_cuda(program: Program, args: list[Any], dims: Dims) -> Trace:
    return fake_cuda(program, args, dims, cache=True)


def cached_shared(program: Program, args: list[Any], dims: Dims, earlier_traces: Any) -> Trace:
    """The cache as a process has it: filled by earlier traces, each with a mode, a ShapeEnv and settings of its own."""
    FakeTensorMode.cache_clear()
    defaults = ShapeEnv().settings
    for settings in earlier_traces or [()]:
        options: Any = {name: not getattr(defaults, name) for name in settings if hasattr(defaults, name)}
        mode = new_mode(ShapeEnv(**options))
        # The program need not be valid under these settings; what it cached until then stays.
        with ExitStack() as stack, suppress(Exception):
            fakes = symbolic_fakes(mode, args, dims)
            for name in settings:
                stack.enter_context(setting_context(name))
            run_symbolic(program, mode, fakes)
    mode = new_mode(ShapeEnv())
    return run_symbolic(program, mode, symbolic_fakes(mode, args, dims))


VARIANTS = (
    Variant(cached_static, cache_off=fake.STATIC_TRACE, tried_in_blame=True, same_ops=True),
    Variant(cached_cold, cache_off=fake.SYMBOLIC_TRACE, tried_in_blame=True),
    Variant(cached_warm, cache_off=fake.SYMBOLIC_TRACE, cache_off_twice=fake.WARM_TRACE, tried_in_blame=True),
    Variant(cached_twin, cache_off=fake.STATIC_TRACE, same_ops=True),
    Variant(cached_cuda, cache_off=fake.CUDA_TRACE, has_real_run=False, takes_subclasses=False),
    Variant(cached_shared, cache_off=fake.SYMBOLIC_TRACE, trait="earlier traces"),
)
