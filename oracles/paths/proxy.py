"""The proxy path: `make_fx`. Its graph is run on real tensors too."""

from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import PropagateUnbackedSymInts
from torch.fx.passes.runtime_assert import insert_deferred_runtime_asserts
from torch.utils._pytree import tree_flatten, tree_unflatten

from shapefuzz.oracles.paths.fake import fake_mode, new_mode, static_fakes, symbolic_fakes, warm_up
from shapefuzz.oracles.readers.runs import Dims, Program
from shapefuzz.oracles.readers.symbols import Trace
from shapefuzz.oracles.readers.tensors import inner_tensors
from shapefuzz.oracles.variant import Variant


def blueprint(value: Any) -> Any:
    """How to rebuild a value from its parts. A subclass's parts are its inner tensors and its symbolic sizes."""
    if not inner_tensors(value):
        return None
    names, context = value.__tensor_flatten__()
    numbers = [None if isinstance(n, torch.SymInt) else n for n in (*value.size(), *value.stride())]
    inners = {name: blueprint(getattr(value, name)) for name in names}
    return SimpleNamespace(kind=type(value), context=context, inners=inners, numbers=numbers, grad=value.requires_grad)


def taken_apart(plan: Any, value: Any) -> list[Any]:
    if plan is None:
        return [value]
    inners = [part for name, inner in plan.inners.items() for part in taken_apart(inner, getattr(value, name))]
    return inners + [
        n for known, n in zip(plan.numbers, (*value.size(), *value.stride()), strict=True) if known is None
    ]


def put_together(plan: Any, parts: Iterator[Any]) -> Any:
    if plan is None:
        return next(parts)
    inners = {name: put_together(inner, parts) for name, inner in plan.inners.items()}
    numbers = [next(parts) if known is None else known for known in plan.numbers]
    rank = len(numbers) // 2
    value = plan.kind.__tensor_unflatten__(inners, plan.context, tuple(numbers[:rank]), tuple(numbers[rank:]))
    return value.requires_grad_() if plan.grad and not value.requires_grad else value


def all_parts(plans: list[Any], values: Any) -> list[Any]:
    return [part for plan, value in zip(plans, values, strict=True) for part in taken_apart(plan, value)]


def rebuilt(plans: list[Any], parts: Any) -> list[Any]:
    remaining = iter(parts)
    return [put_together(plan, remaining) for plan in plans]


def run_make_fx(program: Program, mode: Any, args: list[Any], **options: Any) -> Trace:
    """Subclasses are flattened first and unflattened inside the trace, as AOTAutograd does it."""
    trace, plans = SimpleNamespace(mode=mode), [blueprint(arg) for arg in args]
    first_place = [next(at for at, other in enumerate(args) if other is arg) for arg in args]

    def recorded(*parts: Any) -> list[Any]:
        values = rebuilt(plans, parts)
        trace.args = [values[first if plans[at] else at] for at, first in enumerate(first_place)]
        trace.out = program(*trace.args)
        results, trace.tree = tree_flatten(trace.out)
        trace.plans = [blueprint(result) for result in results]
        return all_parts(trace.plans, results)

    with mode or torch.enable_grad():
        trace.module = make_fx(recorded, **options)(*all_parts(plans, args))
    trace.graph = lambda *real: tree_unflatten(rebuilt(trace.plans, trace.module(*all_parts(plans, real))), trace.tree)
    return trace


def proxy_real(program: Program, args: list[Any]) -> Trace:
    return run_make_fx(program, None, args, tracing_mode="real")


def proxy_fake(program: Program, args: list[Any]) -> Trace:
    mode = fake_mode(cache=True)
    return run_make_fx(program, mode, static_fakes(mode, args), tracing_mode="fake")


def proxy_no_shape_env(program: Program, args: list[Any]) -> Trace:
    FakeTensorMode.cache_clear()
    mode = new_mode(None)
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


def proxy_retraced(program: Program, args: list[Any], dims: Dims) -> Trace:
    """The graph gets its run-time asserts and is traced again, as on the way from Dynamo to a backend."""
    trace = proxy_symbolic(program, args, dims)
    first = trace.module
    insert_deferred_runtime_asserts(first, trace.mode.shape_env, "program")
    fakes = [node.meta["val"] for node in first.graph.find_nodes(op="placeholder")]
    interpreter = PropagateUnbackedSymInts(first)
    with trace.mode:
        trace.module = make_fx(lambda *parts: interpreter.run(*parts), tracing_mode="symbolic")(*fakes)
    return trace


_below_autograd = partial(Variant, makes_graph=True, keeps_grad_mode=False, keeps_detach=False)
VARIANTS = (
    _below_autograd(proxy_real, tried_in_blame=True),
    _below_autograd(proxy_fake),
    _below_autograd(proxy_symbolic, tried_in_blame=True),
    _below_autograd(proxy_warm),
    _below_autograd(proxy_no_shape_env),
    _below_autograd(proxy_retraced, takes_subclasses=False, trait="second trace"),
    # Before dispatch, a subclass has not yet turned an op into ops on its inner tensors.
    Variant(proxy_pre_dispatch, makes_graph=True, takes_subclasses=False, tried_in_blame=True),
)
