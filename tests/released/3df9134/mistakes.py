"""Planted faults of each sort that has a cause: in an op's fake kernel, in a patch of torch, and in a backend."""

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import shapefuzz


def define(name, fake):
    def real(x: torch.Tensor) -> torch.Tensor:
        return x.clone(memory_format=torch.contiguous_format)

    torch.library.custom_op(f"planted::{name}", real, mutates_args=()).register_fake(fake)
    shapefuzz.register_op(f"torch.ops.planted.{name}({{float}})")


def complex_result(x):
    return x.new_empty(x.shape, dtype=torch.complex128)


def no_result(x):
    raise ValueError("this kernel is not written yet")


def further_dim(x):
    return x.new_empty([*x.shape, 2])


def meta_result(x):
    return x.new_empty(x.shape, device="meta")


define("widens", complex_result)
define("crashes", no_result)
define("grows", further_dim)
define("moves", meta_result)

_dispatch = FakeTensorMode.dispatch


def dispatch(self, func, types, args=(), kwargs=None):
    if func is torch.ops.aten.erf.default:
        raise RuntimeError("erf is not handled")
    return _dispatch(self, func, types, args, kwargs or {})


FakeTensorMode.dispatch = dispatch


@torch._dynamo.register_backend
def cos_for_sin(graph, inputs):
    for node in graph.graph.nodes:
        node.target = {"sin": "cos", torch.sin: torch.cos}.get(node.target, node.target)
    graph.recompile()
    return graph.forward
