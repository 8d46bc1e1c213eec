"""Which elements of one op's results torch, or C++, leaves undefined."""

import re
from functools import reduce

import torch

from shapefuzz.oracles.tolerance.dispatch import OpCall, plain_tensors, storage_key

_EXTREMES = {"maximum", "minimum", "fmax", "fmin", "max", "min", "amax", "amin"}
# Kernels group the terms of these as they like, and so give NaN or inf: a + t * (b - a) or (1 - t) * a + t * b.
_REGROUPED = re.compile(r"_trilinear|_?upsample_(bi|tri)?(linear|cubic)")
_NORMALISING = re.compile(r"native_(group|layer|batch)_norm")
# These cast an operand to the result's dtype in C++, where no dispatch mode sees it.
_CASTS_INSIDE = re.compile(r"(nan|cum)?(sum|prod)|(select|slice|diagonal|as_strided)_scatter")

_BLOCK = 16
_REFLECTION = 2

Mask = torch.Tensor | bool


def bytes_of(tensor: torch.Tensor, flags: torch.Tensor) -> torch.Tensor:
    """The part of `flags`, which has one entry for each byte of storage, that lies under each element."""
    width = tensor.element_size()
    strides = [stride * width for stride in tensor.stride()]
    return flags.as_strided((*tensor.shape, width), (*strides, 1), int(tensor.storage_offset()) * width)


def positions_of(tensor: torch.Tensor) -> torch.Tensor:
    return bytes_of(tensor, torch.arange(tensor.untyped_storage().nbytes()))


def lies_outside(tensor: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """The elements that lie at other places in the storage than these."""
    return ~torch.isin(positions_of(tensor).contiguous(), positions.flatten()).all(-1)


def overlaps_itself(tensor: torch.Tensor) -> bool:
    return not tensor.is_contiguous() and len(positions_of(tensor)[..., 0].unique()) < tensor.numel()


def clobbers(call: OpCall, written: torch.Tensor, operand: torch.Tensor) -> bool:
    """Whether the op may overwrite an element of the operand before it has read it."""
    if storage_key(written) != storage_key(operand):
        return False
    is_own_destination = operand is written and "out" not in call.kwargs
    if is_own_destination and sum(other is written for other in call.operands) == 1:
        return False
    targets, sources = positions_of(written), positions_of(operand)
    return not (call.is_elementwise and targets.equal(sources)) and bool(
        torch.isin(targets.flatten(), sources.flatten()).any()
    )


def written_twice(call: OpCall, out: torch.Tensor) -> Mask:
    """The elements to which several indices write different values, in an order that is not defined."""
    given = call.arguments
    written = next((given[name] for name in ("values", "source", "src") if torch.is_tensor(given.get(name))), None)
    if written is not None and (not written.numel() or bool((written == written.flatten()[0]).all())):
        return False
    if call.aten in ("index_put", "_index_put_impl", "put") and not given["accumulate"]:
        counts = torch.zeros(out.shape)
        if call.aten == "put":
            return counts.put(given["index"], torch.ones(given["index"].shape), accumulate=True) > 1
        torch.ops.aten.index_put_(counts, given["indices"], torch.ones(()), True)
        return counts > 1
    if call.aten == "index_copy":
        return torch.zeros(out.shape).index_add(given["dim"], given["index"], torch.ones(given["source"].shape)) > 1
    if call.aten == "scatter" and "src" in given and "reduce" not in given:
        return (
            torch.zeros(out.shape).scatter_add(given["dim"], given["index"].long(), torch.ones(given["index"].shape))
            > 1
        )
    if call.aten in ("max_unpool2d", "max_unpool3d"):
        indices, planes = (tensor.flatten(-len(given["output_size"])) for tensor in (given["indices"], out))
        return torch.zeros(planes.shape).scatter_add(-1, indices, torch.ones(indices.shape)).view(out.shape) > 1
    return False


def _does_not_fit(source: torch.Tensor, dtype: torch.dtype) -> Mask:
    """The floats that have no value in an integer dtype."""
    if dtype.is_floating_point or dtype.is_complex or dtype == torch.bool or not source.real.is_floating_point():
        return False
    values, limits = source.real.double(), torch.iinfo(dtype)
    return ~((values > limits.min - 1.0) & (values < limits.max + 1.0))


def has_overflowed_variance(call: OpCall) -> bool:
    """A norm's reciprocal deviation is then 0, or NaN in a kernel that sums in another way."""
    if not _NORMALISING.search(call.aten):
        return False
    if "rstd" in call.arguments:
        return not call.arguments["rstd"].all()
    statistics = [] if "backward" in call.aten else call.results_on(torch.clone)[2:3]
    return any(not rstd.all() for rstd in statistics)


def _has_infinite_scale(call: OpCall) -> bool:
    """Of a norm: by its weight, or by a running variance of 0 with no `eps`."""
    weight, variance, eps = map(call.arguments.get, ("weight", "running_var", "eps"))
    divides_by_zero = variance is not None and eps == 0 and not call.arguments.get("training") and not variance.all()
    return divides_by_zero or (weight is not None and bool(weight.isinf().any()))


def outside_domain(call: OpCall, out: torch.Tensor) -> Mask:
    """What torch, or C++, leaves undefined."""
    given = call.arguments
    if call.aten in ("searchsorted", "bucketize"):
        rows = given["boundaries" if call.aten == "bucketize" else "sorted_sequence"]
        rows = rows if given.get("sorter") is None else rows.gather(-1, given["sorter"])
        return not bool((rows.real[..., 1:] >= rows.real[..., :-1]).all())
    if call.aten in ("_to_copy", "copy") and call.operands:
        return _does_not_fit(call.operands[0], out.dtype)
    if _CASTS_INSIDE.fullmatch(call.aten):
        return any(torch.as_tensor(_does_not_fit(operand, out.dtype)).any() for operand in call.operands)
    if "_norm" in call.aten and _has_infinite_scale(call):
        # (x - mean) * inf is infinite where x * inf - mean * inf is NaN, and a kernel may compute either.
        return ~out.isfinite()
    if _REGROUPED.match(call.aten) and any(operand.isinf().any() for operand in call.operands):
        return ~out.isfinite()
    if call.aten == "convolution" and any(given["padding"]) and not given["weight"].isfinite().all():
        return out.isnan()  # A kernel may multiply by the padding's zeros, or skip them.
    if call.aten in ("mul", "div") and any(x.is_complex() and x.isinf().any() for x in call.operands):
        return ~out.isfinite()  # Formulas that are equal for finite numbers give NaN, inf or 0.
    if "_polynomial_" in call.aten and torch.is_tensor(given.get("x")):  # At a NaN, some return an unset variable.
        return ~torch.isfinite(given["x"]).expand(out.shape)
    if call.aten in ("sigmoid_backward", "tanh_backward"):  # No forward gives this, and a product of three overflows.
        return torch.as_tensor(given["output"].square().isinf())
    if call.aten.startswith("grid_sampler") and "backward" not in call.aten and given["padding_mode"] == _REFLECTION:
        has_no_fraction = given["grid"].abs() * torch.finfo(out.dtype).eps >= 1
        return torch.as_tensor(has_no_fraction.any(-1).unsqueeze(1))
    if call.aten in ("copysign", "signbit"):  # A NaN may have either sign.
        return bool(call.operands) and call.operands[-1].isnan()
    return False


def redrawn_tail(call: OpCall, out: torch.Tensor) -> Mask:
    """The CPU draws normal numbers in blocks. How it fills a last, partial one depends on the dtype and the layout."""
    if call.aten not in ("normal", "randn", "randn_like") or out.numel() < _BLOCK or not out.numel() % _BLOCK:
        return False
    return (torch.arange(out.numel()) >= out.numel() - _BLOCK).view(out.shape)


def arbitrary_gradient(call: OpCall, gradient: torch.Tensor) -> Mask:
    """Autograd's documentation leaves it open at a NaN, and wherever else a function is not defined."""
    # A derivative that is a formula of plain ops picks its subgradient by a comparison or a sign.
    picks = call.is_pointwise and (gradient.dtype == torch.bool or call.aten in ("sgn", "sign"))
    if picks and torch._C._current_autograd_node() is not None:
        return reduce(torch.logical_or, (operand.isnan() for operand in call.operands), torch.tensor(False))
    if "_backward" not in call.aten:
        return False
    nans = [operand.isnan() for operand in call.operands]
    if all(nan.shape in (gradient.shape, ()) for nan in nans):
        return reduce(torch.logical_or, nans, ~gradient.isfinite())
    return any(nan.any() for nan in nans) or ~gradient.isfinite()


def zero_of_either_sign(call: OpCall, out: torch.Tensor) -> Mask:
    """0.0 and -0.0 are equal, so either is the larger one."""
    if call.aten not in _EXTREMES or not out.is_floating_point():
        return False
    zeros = [[(t == 0) & (t.signbit() == is_negative) for t in call.operands] for is_negative in (False, True)]
    if call.is_pointwise:
        positive, negative = (reduce(torch.logical_or, masks) for masks in zeros)
        return positive & negative & (out == 0)
    return (out == 0) & all(any(mask.any() for mask in masks) for masks in zeros)


def means_of_infinities(call: OpCall, results: list[torch.Tensor]) -> list[torch.Tensor]:
    """A mean that is updated term by term, beside a variance, is NaN where a sum that is divided is infinite."""
    takes_a_mean = call.aten in ("var_mean", "std_mean") or re.search(
        "(batch|layer|group)_norm(?!.*backward)", call.aten
    )
    if not takes_a_mean or not call.args[0].isinf().any():
        return []
    return plain_tensors([results[1:2], call.arguments.get("running_mean")])


def _has_malformed_offsets(call: OpCall) -> bool:
    """`embedding_bag` takes offsets that decrease or leave indices over, and then reads or leaves what it likes."""
    if call.aten not in ("_embedding_bag", "_embedding_bag_forward_only"):
        return False
    offsets, count = call.arguments["offsets"].tolist(), len(call.arguments["indices"])
    ends_early = call.arguments["include_last_offset"] and offsets[-1:] != [count]
    return bool(ends_early or [*offsets, count] != sorted([*offsets, count]))


def _has_unpaired_keys(call: OpCall) -> bool:
    """The CPU's attention kernel does not check that each value has a key, and reads beyond the keys."""
    if not call.aten.startswith("_scaled_dot_product_flash_attention_for_cpu"):
        return False
    return bool(call.arguments["key"].size(-2) != call.arguments["value"].size(-2))


def _is_median_of_expanded_dim(call: OpCall) -> bool:
    """The CPU's kernel takes a stride of 0 for one of 1, and reads beyond the tensor."""
    if call.aten not in ("median", "nanmedian") or "dim" not in call.arguments or not call.args[0].dim():
        return False
    source, dim = call.args[0], call.arguments["dim"]
    return bool(source.size(dim) > 1 and source.stride(dim) == 0)


READING_BEYOND_OPERANDS = (_has_malformed_offsets, _has_unpaired_keys, _is_median_of_expanded_dim)
