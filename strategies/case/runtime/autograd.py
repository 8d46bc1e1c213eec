"""Functions with a backward of their own, hooks, and the transforms of `torch.func`."""

from typing import Any

import torch
from torch.autograd import forward_ad

from shapefuzz.strategies.case.runtime.structure import Body, shaped_like


class DrawnFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, forward: Body, backward: Body) -> torch.Tensor:
        ctx.save_for_backward(x)
        ctx.backward_body = backward
        return forward(x).clone()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        (x,) = ctx.saved_tensors
        return shaped_like(ctx.backward_body(shaped_like(gradient.sum(), x), x), x), None, None


class TransformableFunction(DrawnFunction):
    """In the form that `torch.func` takes."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: torch.Tensor, forward: Body, backward: Body) -> torch.Tensor:  # type: ignore[override]
        return forward(x).clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.save_for_backward(inputs[0])
        ctx.backward_body = inputs[2]


def with_backward(forward: Body, backward: Body, x: torch.Tensor) -> Any:
    """`backward` gets the sum of the result's gradient, spread over the sizes of `x`, and `x`."""
    # Dynamo traces a backward that eager may never call, so one that raises has to raise in both.
    backward(x.detach(), x.detach())
    return DrawnFunction.apply(x, forward, backward)  # type: ignore[no-untyped-call]


def with_setup_context(forward: Body, backward: Body, x: torch.Tensor) -> Any:
    backward(x.detach(), x.detach())
    return TransformableFunction.apply(x, forward, backward)  # type: ignore[no-untyped-call]


def with_hook(body: Body, x: torch.Tensor) -> torch.Tensor:
    """A copy of `x`, whose gradient goes through `body`."""
    # Dynamo traces a hook that eager may never call, so a body that raises has to raise in both.
    body(x.detach())
    hooked = x.clone()
    if hooked.requires_grad:
        hooked.register_hook(lambda gradient: shaped_like(body(shaped_like(gradient, x)), x))
    return hooked.clone()


def func_grad(body: Body, x: torch.Tensor) -> Any:
    return torch.func.grad(lambda x: body(x).sum())(x)


def func_jvp(body: Body, x: torch.Tensor) -> Any:
    """The result, and its derivative in the direction of `x`."""
    return torch.func.jvp(lambda x: body(x).clone(), (x.clone(),), (x.clone(),))


def func_vjp(body: Body, x: torch.Tensor) -> Any:
    result, pull_back = torch.func.vjp(body, x)[:2]
    return pull_back(torch.ones_like(result))[0].clone(memory_format=torch.contiguous_format)


def func_jacrev(body: Body, x: torch.Tensor) -> Any:
    return torch.func.jacrev(body)(x).clone(memory_format=torch.contiguous_format)


def func_jacfwd(body: Body, x: torch.Tensor) -> Any:
    return torch.func.jacfwd(body)(x).clone(memory_format=torch.contiguous_format)


def func_hessian(body: Body, x: torch.Tensor) -> Any:
    return torch.func.hessian(lambda x: body(x).sum())(x).clone(memory_format=torch.contiguous_format)


def dual_tangent(body: Body, x: torch.Tensor) -> Any:
    """As `func_jvp`, by way of dual tensors."""
    with forward_ad.dual_level():
        result = body(forward_ad.make_dual(x.clone(), x.clone()))
        return forward_ad.unpack_dual(result).tangent.clone()


def grad_at_graph_break(body: Body, x: torch.Tensor) -> torch.Tensor:
    """Differentiates inside the program, as a gradient penalty does. Dynamo leaves that call to eager."""
    hidden = x.clone()
    result = body(hidden).sum()
    return torch.autograd.grad(result, hidden, retain_graph=True, materialize_grads=True)[0]
