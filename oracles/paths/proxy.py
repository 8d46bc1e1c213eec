"""The proxy path: `make_fx`. Its graph is run on real tensors too."""

from types import SimpleNamespace
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from shapefuzz.oracles.paths.fake import fake_mode, static_fakes, symbolic_fakes, warm_up
from shapefuzz.oracles.readers import Dims, Program, Trace
from shapefuzz.oracles.variant import Variant


def run_make_fx(program: Program, mode: Any, args: list[Any], **options: Any) -> Trace:
    trace = SimpleNamespace(mode=mode)

    def recorded(*args: Any) -> dict[str, Any]:
        trace.args, trace.out = args, program(*args)
        return dict(trace.out)

    with mode or torch.enable_grad():
        trace.graph = make_fx(recorded, **options)(*args)
    return trace


def proxy_real(program: Program, args: list[Any]) -> Trace:
    return run_make_fx(program, None, args, tracing_mode="real")


def proxy_fake(program: Program, args: list[Any]) -> Trace:
    mode = fake_mode(cache=True)
    return run_make_fx(program, mode, static_fakes(mode, args), tracing_mode="fake")


def proxy_symbolic(program: Program, args: list[Any], dims: Dims) -> Trace:
    mode = fake_mode(cache=True)
    return run_make_fx(program, mode, symbolic_fakes(mode, args, dims), tracing_mode="symbolic")


def proxy_warm(program: Program, args: list[Any], dims: Dims) -> Trace:
    mode = fake_mode(cache=True)
    fakes = symbolic_fakes(mode, args, dims)
    warm_up(program, mode, fakes)
    return run_make_fx(program, mode, fakes, tracing_mode="symbolic")


def proxy_pre_dispatch(program: Program, args: list[Any], dims: Dims) -> Trace:
    mode = fake_mode(cache=True)
    return run_make_fx(program, mode, symbolic_fakes(mode, args, dims), tracing_mode="symbolic", pre_dispatch=True)


VARIANTS = (
    Variant(proxy_real, takes_subclasses=False, tried_in_blame=True),
    Variant(proxy_fake, takes_subclasses=False),
    Variant(proxy_symbolic, takes_subclasses=False, tried_in_blame=True),
    Variant(proxy_warm, takes_subclasses=False),
    Variant(proxy_pre_dispatch, takes_subclasses=False, tried_in_blame=True),
)
