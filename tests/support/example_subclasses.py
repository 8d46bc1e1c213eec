"""Tensor subclasses that each have one realistic mistake, with corrected twins."""

from dataclasses import dataclass

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten


class Wrapper(torch.Tensor):
    """A correct wrapper of one tensor. `gain` is a constant factor, kept in the flatten context."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, inner, gain=1.0):
        self = torch.Tensor._make_wrapper_subclass(cls, *cls.layout_of(inner), dtype=inner.dtype)
        self.inner, self.gain = inner, gain
        return self

    @staticmethod
    def layout_of(inner):
        return inner.shape, inner.stride(), inner.storage_offset()

    @classmethod
    def wrap(cls, tensor):
        return cls(tensor)

    def plain(self):
        return self.inner

    def __repr__(self):
        return f"{type(self).__name__}({self.inner!r})"

    def __tensor_flatten__(self):
        return ["inner"], self.gain

    @classmethod
    def __tensor_unflatten__(cls, inners, gain, sizes, strides):
        return cls(inners["inner"], gain)

    @classmethod
    def run(cls, func, args, kwargs):
        return func(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        if torch.Tag.inplace_view in func.tags:
            raise NotImplementedError(func)
        out = cls.run(func, *tree_map_only(cls, lambda t: t.inner, (args, kwargs or {})))
        return return_and_correct_aliasing(func, args, kwargs or {}, tree_map_only(torch.Tensor, cls, out))


class ConstantSizes(Wrapper):
    @staticmethod
    def layout_of(inner):
        return [int(size) for size in inner.shape], inner.stride(), inner.storage_offset()


class DefaultStrides(Wrapper):
    @staticmethod
    def layout_of(inner):
        return (inner.shape,)

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        if torch.Tag.inplace_view in func.tags:
            raise NotImplementedError(func)
        args, kwargs = tree_map_only(cls, lambda t: t.inner, (args, kwargs or {}))
        return tree_map_only(torch.Tensor, cls, func(*args, **kwargs))


class Scaled(Wrapper):
    """Stands for `inner * gain`. It supports a few ops."""

    @classmethod
    def wrap(cls, tensor):
        return cls(tensor / 4, 4.0)

    def plain(self):
        return self.inner * self.gain

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        if func in (aten.detach.default, aten.clone.default, aten.neg.default):
            out = cls(func(args[0].inner, **(kwargs or {})), args[0].gain)
            return return_and_correct_aliasing(func, args, kwargs or {}, out)
        if func in (aten.add.Tensor, aten.mul.Tensor, aten.mm.default, aten.sum.default):
            return func(*tree_map_only(cls, cls.plain, args), **(kwargs or {}))
        raise NotImplementedError(func)


class ForgetsGain(Scaled):
    @classmethod
    def __tensor_unflatten__(cls, inners, gain, sizes, strides):
        return cls(inners["inner"])


class Shifted(Wrapper):
    """Computes `sigmoid` by hand."""

    @classmethod
    def one(cls, x):
        return x.new_ones(())

    @classmethod
    def run(cls, func, args, kwargs):
        if func is aten.sigmoid.default and args[0].is_floating_point():
            return cls.one(args[0]) / (1 + (-args[0]).exp())
        return func(*args, **kwargs)


class CachesConstant(Shifted):
    cached = None

    @classmethod
    def one(cls, x):
        if cls.cached is None or type(x) is not torch.Tensor:
            cls.cached = cls.cached if type(cls.cached) is type(x) else x.new_ones(())
        return cls.cached


class Quantised(torch.Tensor):
    """A lossy class: int8 with one scale for each row."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, codes, scale):
        self = torch.Tensor._make_wrapper_subclass(cls, codes.shape, dtype=scale.dtype)
        self.codes, self.scale = codes, scale
        return self

    @staticmethod
    def scale_of(tensor):
        return tensor.abs().amax(-1, keepdim=True).clamp(min=1e-6) / 127

    @classmethod
    def wrap(cls, tensor):
        scale = cls.scale_of(tensor)
        return cls((tensor / scale).round().to(torch.int8).contiguous(), scale)

    def plain(self):
        return self.codes.to(self.scale.dtype) * self.scale

    def __repr__(self):
        return f"{type(self).__name__}({self.codes!r})"

    def __tensor_flatten__(self):
        return ["codes", "scale"], None

    @classmethod
    def __tensor_unflatten__(cls, inners, context, sizes, strides):
        return cls(inners["codes"], inners["scale"])

    def flipped_rows(self):
        return type(self)(self.codes.flip(0), self.scale.flip(0))

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        if func in (aten.detach.default, aten.clone.default):
            return return_and_correct_aliasing(func, args, kwargs or {}, cls(func(args[0].codes), func(args[0].scale)))
        if func is aten.flip.default:
            flipped = args[0].flipped_rows() if any(dim % 2 == 0 for dim in args[1]) else args[0]
            return cls(flipped.codes.flip([dim for dim in args[1] if dim % 2]), flipped.scale.clone())
        if func in (aten.mm.default, aten.add.Tensor, aten.relu.default):
            out = func(*tree_map_only(cls, cls.plain, args), **(kwargs or {}))
            return cls.wrap(out) if func is aten.relu.default else out
        raise NotImplementedError(func)


class ScaleStaysPut(Quantised):
    def flipped_rows(self):
        return type(self)(self.codes.flip(0), self.scale)


class BranchesOnData(Quantised):
    @staticmethod
    def scale_of(tensor):
        largest = tensor.abs().amax(-1, keepdim=True)
        return (largest if largest.min() > 0 else largest + 1e-6) / 127


@dataclass
class Pair:
    mistake: str
    broken: type
    twin: type
    status: str


PAIRS = {
    "constant_sizes": Pair("the constructor calls `int()` on sizes", ConstantSizes, Wrapper, "specialises"),
    "default_strides": Pair("the wrapper is not given the inner strides and offset", DefaultStrides, Wrapper, "wrong"),
    "forgets_gain": Pair("unflatten drops an attribute", ForgetsGain, Scaled, "wrong"),
    "caches_constant": Pair("a tensor made in one trace is kept for the next", CachesConstant, Shifted, "wrong"),
    "scale_stays_put": Pair("a quantised class flips its rows but not their scales", ScaleStaysPut, Quantised, "wrong"),
    "branches_on_data": Pair("requantising branches on data", BranchesOnData, Quantised, "fails only when traced"),
}


def example():
    return torch.randn(4, 6, generator=torch.Generator().manual_seed(0)) * torch.arange(1.0, 5.0)[:, None]
