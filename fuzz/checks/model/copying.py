"""Copying a tensor with all that it shares. `copy.deepcopy` loses that for views, parameters and subclasses."""

import copy
from typing import Any

import torch


def needs_care(tensor: torch.Tensor) -> bool:
    is_plain = type(tensor) is torch.Tensor and tensor.is_leaf and not (tensor.is_conj() or tensor.is_neg())
    return not is_plain or tensor._base is not None


def copy_of(tensor: Any, new: dict[Any, Any]) -> Any:
    """`new` has the copies made so far, as `copy.deepcopy` keeps them."""
    if not hasattr(tensor, "_base") or id(tensor) in new:
        return new.get(id(tensor), tensor)
    kind, made = type(tensor), None
    if tensor._base is not None:
        with torch.set_grad_enabled(tensor.grad_fn is not None):
            made = tensor._view_func(copy_of(tensor._base, new))
    if made is not None:
        made = made if type(made) is kind else made.as_subclass(kind)
    elif hasattr(tensor, "__tensor_flatten__"):
        names, context = tensor.__tensor_flatten__()
        inner = {name: getattr(tensor, name) for name in names}
        # Jagged tensors are of one size only while they have the very same offsets.
        inner |= {name: copy_of(inner[name], new) for name in (["_values"] if tensor.is_nested else names)}
        made = tensor.__tensor_unflatten__(inner, context, tensor.size(), tensor.stride())
        vars(made).update({name: item for name, item in vars(tensor).items() if type(item) in (bool, int, float, str)})
    elif tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized or tensor._python_dispatch:
        made = tensor.detach().clone()
    else:
        storage = copy.deepcopy(tensor.untyped_storage(), new)
        made = torch.empty(0, dtype=tensor.dtype).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
        torch._C._set_conj(made, tensor.is_conj())
        torch._C._set_neg(made, tensor.is_neg())
        made = torch.Tensor._make_subclass(kind, made)
        vars(made).update(copy.deepcopy(vars(tensor), new))
    new[id(tensor)], new[id(tensor), "kept alive"] = made, tensor
    return made.requires_grad_() if tensor.requires_grad and not made.requires_grad else made
