"""What `check_subclass` must not pass."""

import pytest
import torch

from shapefuzz import check_subclass

aten = torch.ops.aten


class Padded(torch.Tensor):
    """Its padding is uninitialised. It supports the ops of `kernels`, which get the plain tensor."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    kernels = None

    def __new__(cls, inner, padding=None):
        self = torch.Tensor._make_wrapper_subclass(cls, inner.shape, inner.stride(), inner.storage_offset())
        self.inner, self.padding = inner, inner.new_empty(2) if padding is None else padding
        return self

    def __tensor_flatten__(self):
        return ["inner", "padding"], None

    @staticmethod
    def __tensor_unflatten__(inners, context, sizes, strides):
        return Padded(**inners)

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        if func is aten.detach.default:
            return cls(args[0].inner.detach(), args[0].padding.detach())
        out = cls.kernels[func](args[0].inner, *args[1:])
        return cls(out) if torch.is_tensor(out) else list(map(cls, out))


@pytest.mark.parametrize(
    ("op", "kernel", "is_wrong"),
    [
        (aten.clone.default, torch.clone, False),
        (aten.clone.default, lambda x: x * 2, True),
        (aten.unbind.int, lambda x, dim=0: x.unbind(dim)[:-1], True),
    ],
)
def test_each_result_is_held_against_plain_tensors(op, kernel, is_wrong, monkeypatch):
    monkeypatch.setattr(Padded, "kernels", {op: kernel})
    example = torch.arange(12.0).view(4, 3)
    result = check_subclass(
        lambda x: Padded(x), lambda x: x.inner, example, max_examples=1, seed=0, raise_exception=False
    )
    assert any((found.path, found.aspect) == ("real", "values") for found in result.failures) == is_wrong
