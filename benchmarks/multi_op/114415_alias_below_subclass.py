"""Two wrapper subclasses share one inner tensor; a write through one is not seen through the other."""

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_map_only


class Box(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, inner):
        return torch.Tensor._make_wrapper_subclass(
            cls, inner.shape, strides=inner.stride(), storage_offset=inner.storage_offset(), dtype=inner.dtype
        )

    def __init__(self, inner):
        self.inner = inner

    def __repr__(self):
        return f"Box({self.inner!r})"

    def __tensor_flatten__(self):
        return ["inner"], None

    @staticmethod
    def __tensor_unflatten__(parts, meta, size, stride):
        return Box(parts["inner"])

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        raw_args, raw_kwargs = tree_map_only(Box, lambda t: t.inner, (args, kwargs))
        out = tree_map_only(torch.Tensor, Box, func(*raw_args, **raw_kwargs))
        return return_and_correct_aliasing(func, args, kwargs, out)


def f(a, b):
    a.mul_(3)
    return a + b


def inputs():
    shared = torch.arange(1.0, 5.0)
    return Box(shared), Box(shared)


want = f(*inputs())
torch.testing.assert_close(torch.compile(f, backend="aot_eager")(*inputs()).inner, want.inner)
