"""A plugin written against the first release: an op whose fake result has the wrong dtype, a subclass, an oracle."""

import torch
from torch.testing._internal.two_tensor import TwoTensor

import shapefuzz


@torch.library.custom_op("released::widen", mutates_args=())
def widen(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


@widen.register_fake
def _(x):
    return x.to(torch.complex128, copy=True)


@torch.library.custom_op("released::refuse", mutates_args=())
def refuse(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


@refuse.register_fake
def _(x):
    raise RuntimeError("a broken fake kernel")


def doubled(tensor):
    return TwoTensor(tensor, tensor.clone())


def first_of(tensor):
    return tensor.a


def rank(tensor):
    return tensor.dim()


shapefuzz.register_op("torch.ops.released.widen({float})")
shapefuzz.register_op("torch.ops.released.refuse({float})")
shapefuzz.register_subclass("doubled", doubled, first_of)
shapefuzz.register_oracle("rank", rank)
