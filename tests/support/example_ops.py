"""Custom ops that each have one realistic mistake, with corrected twins and an ordinary example."""

import math
from dataclasses import dataclass

import torch

LIBRARY = torch.library.Library("mistakes", "DEF")


@dataclass
class Pair:
    mistake: str
    broken: object
    twin: object
    example: object
    aspect: str


PAIRS = {}


def define(name, schema, real, fake):
    LIBRARY.define(name + schema)
    LIBRARY.impl(name, real, "CPU")
    torch.library.register_fake(f"mistakes::{name}", fake, lib=LIBRARY)
    return getattr(torch.ops.mistakes, name).default


def pair(name, mistake, aspect, schema, real, broken_fake, fake, example, twin_real=None):
    broken = define(f"{name}_broken", schema, real, broken_fake)
    PAIRS[name] = Pair(mistake, broken, define(name, schema, twin_real or real, fake), example, aspect)


def matrix():
    return (torch.randn(4, 6),)


def unbacked(x, **bounds):
    return x.new_empty(torch.library.get_ctx().new_dynamic_size(**bounds))


def fake_product(a, b):
    torch._check(a.dim() == 2 and b.dim() == 2)
    torch._check(a.size(1) == b.size(0))
    return a.new_empty(a.size(0), b.size(1))


def packed(x):
    return x.clone(memory_format=torch.contiguous_format)


def contiguous_like(x):
    return x.new_empty(x.shape)


UNARY, BINARY = "(Tensor x) -> Tensor", "(Tensor a, Tensor b) -> Tensor"

pair(
    "packed_copy", "the fake keeps the input's strides; the kernel's result is contiguous", "stride", UNARY,
    lambda x: packed(x), torch.empty_like, contiguous_like, matrix,
)  # fmt: skip
pair(
    "every_other", "the fake rounds an odd size down", "size", UNARY,
    lambda x: packed(x[::2]),
    lambda x: x.new_empty(x.size(0) // 2, *x.shape[1:]),
    lambda x: x.new_empty((x.size(0) + 1) // 2, *x.shape[1:]), matrix,
)  # fmt: skip
pair(
    "product", "the fake is right for square matrices only; the kernel takes any rank", "size", BINARY,
    lambda a, b: a @ b, lambda a, b: a.new_empty(a.shape), fake_product,
    lambda: (torch.randn(4, 4), torch.randn(4, 4)),
)  # fmt: skip
pair(
    "total", "the fake lacks type promotion", "dtype", BINARY,
    lambda a, b: packed(a + b),
    lambda a, b: a.new_empty(torch.broadcast_shapes(a.shape, b.shape)),
    lambda a, b: a.new_empty(torch.broadcast_shapes(a.shape, b.shape), dtype=torch.result_type(a, b)),
    lambda: (torch.randn(4, 6), torch.randn(4, 6)),
)  # fmt: skip
pair(
    "flat", "the fake calls `int()` on a size", "pinned", UNARY,
    lambda x: packed(x.flatten()),
    lambda x: x.new_empty(math.prod(int(size) for size in x.shape)), lambda x: x.new_empty(x.numel()), matrix,
)  # fmt: skip
pair(
    "positives", "the unbacked size is declared to be at least 1", "size range", UNARY,
    lambda x: x[x > 0], lambda x: unbacked(x, min=1), unbacked, lambda: (torch.tensor([[1.0, -2, 3], [4, -5, 6]]),),
)  # fmt: skip
pair(
    "as_vector", "the kernel returns its input if that is a vector", "undeclared aliasing", UNARY,
    lambda x: x.view(-1) if x.dim() == 1 else packed(x.flatten()),
    lambda x: x.new_empty(x.numel()), lambda x: x.new_empty(x.numel()), matrix,
    twin_real=lambda x: packed(x.flatten()),
)  # fmt: skip
pair(
    "clamp_low", "the kernel clamps its input in place, which positive data hides", "undeclared mutation", UNARY,
    lambda x: packed(x.clamp_(min=0)), contiguous_like, contiguous_like,
    lambda: (torch.rand(4, 6),), twin_real=lambda x: packed(x).clamp_(min=0),
)  # fmt: skip
pair(
    "head", "the fake ignores that a count can exceed the size", "size", "(Tensor x, SymInt count) -> Tensor",
    lambda x, count: packed(x[: max(count, 0)]),
    lambda x, count: x.new_empty(torch.sym_max(count, 0), *x.shape[1:]),
    lambda x, count: x.new_empty(torch.sym_min(torch.sym_max(count, 0), x.size(0)), *x.shape[1:]),
    lambda: (torch.randn(4, 6), 2),
)  # fmt: skip
