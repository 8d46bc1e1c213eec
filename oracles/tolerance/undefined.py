"""Tracks, element by element, which results have no single right value, and why."""

import re
from collections.abc import Iterator
from functools import reduce
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from shapefuzz.oracles.readers import inner_tensors
from shapefuzz.oracles.skips import Exempt
from shapefuzz.oracles.tolerance.dispatch import OnPlainTensors, OpCall, plain_tensors, storage_key
from shapefuzz.oracles.tolerance.spreading import reached
from shapefuzz.oracles.tolerance.ties import Selection, is_unordered, selection_of

# A mark is 0 for an element that has one right value, and else the position of its reason here.
REASONS: list[Exempt | None] = [None, *Exempt]
_TIE = REASONS.index(Exempt.TIE)
_ALLOCATING = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
_EXTREMES = {"maximum", "minimum", "fmax", "fmin", "max", "min", "amax", "amin"}
# Kernels group the terms of these as they like, and so give NaN or inf: a + t * (b - a) or (1 - t) * a + t * b.
_REGROUPED = re.compile(r"_trilinear|_?upsample_(bi|tri)?(linear|cubic)")
_NORMALISING = re.compile(r"native_(group|layer|batch)_norm")
# These cast an operand to the result's dtype in C++, where no dispatch mode sees it.
_CASTS_INSIDE = re.compile(r"(nan|cum)?(sum|prod)|(select|slice|diagonal|as_strided)_scatter")

_BLOCK = 16
_REFLECTION = 2

Mask = torch.Tensor | bool


def _bytes_of(tensor: torch.Tensor, flags: torch.Tensor) -> torch.Tensor:
    """The part of `flags`, which has one entry for each byte of storage, that lies under each element."""
    width = tensor.element_size()
    strides = [stride * width for stride in tensor.stride()]
    return flags.as_strided((*tensor.shape, width), (*strides, 1), int(tensor.storage_offset()) * width)


def _positions(tensor: torch.Tensor) -> torch.Tensor:
    return _bytes_of(tensor, torch.arange(tensor.untyped_storage().nbytes()))


def _outside(tensor: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """The elements that lie at other places in the storage than these."""
    return ~torch.isin(_positions(tensor).contiguous(), positions.flatten()).all(-1)


def _overlaps_itself(tensor: torch.Tensor) -> bool:
    return not tensor.is_contiguous() and len(_positions(tensor)[..., 0].unique()) < tensor.numel()


def _clobbers(call: OpCall, written: torch.Tensor, operand: torch.Tensor) -> bool:
    """Whether the op may overwrite an element of the operand before it has read it."""
    if storage_key(written) != storage_key(operand):
        return False
    is_own_destination = operand is written and "out" not in call.kwargs
    if is_own_destination and sum(other is written for other in call.operands) == 1:
        return False
    targets, sources = _positions(written), _positions(operand)
    return not (call.is_elementwise and targets.equal(sources)) and bool(
        torch.isin(targets.flatten(), sources.flatten()).any()
    )


def _written_twice(call: OpCall, out: torch.Tensor) -> Mask:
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


def _has_overflowed_variance(call: OpCall) -> bool:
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


def _outside_domain(call: OpCall, out: torch.Tensor) -> Mask:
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


def _redrawn_tail(call: OpCall, out: torch.Tensor) -> Mask:
    """The CPU draws normal numbers in blocks. How it fills a last, partial one depends on the dtype and the layout."""
    if call.aten not in ("normal", "randn", "randn_like") or out.numel() < _BLOCK or not out.numel() % _BLOCK:
        return False
    return (torch.arange(out.numel()) >= out.numel() - _BLOCK).view(out.shape)


def _arbitrary_gradient(call: OpCall, gradient: torch.Tensor) -> Mask:
    """Autograd's documentation leaves it open at a NaN, and wherever else a function is not defined."""
    if "_backward" not in call.aten:
        return False
    nans = [operand.isnan() for operand in call.operands]
    if all(nan.shape in (gradient.shape, ()) for nan in nans):
        return reduce(torch.logical_or, nans, ~gradient.isfinite())
    return any(nan.any() for nan in nans) or ~gradient.isfinite()


def _zero_of_either_sign(call: OpCall, out: torch.Tensor) -> Mask:
    """0.0 and -0.0 are equal, so either is the larger one."""
    if call.aten not in _EXTREMES or not out.is_floating_point():
        return False
    zeros = [[(t == 0) & (t.signbit() == is_negative) for t in call.operands] for is_negative in (False, True)]
    if call.is_pointwise:
        positive, negative = (reduce(torch.logical_or, masks) for masks in zeros)
        return positive & negative & (out == 0)
    return (out == 0) & all(any(mask.any() for mask in masks) for masks in zeros)


def _means_of_infinities(call: OpCall, results: list[torch.Tensor]) -> list[torch.Tensor]:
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


_READING_BEYOND_OPERANDS = (_has_malformed_offsets, _has_unpaired_keys, _is_median_of_expanded_dim)


class Undefined(OnPlainTensors):
    """Marks are kept by storage, so views share them."""

    def __init__(self) -> None:
        super().__init__()
        self._marks: dict[int, tuple[torch.UntypedStorage, torch.Tensor]] = {}
        self._selections: list[Selection] = []
        self._clones: dict[int, torch.Tensor] = {}  # For the storage of each marked clone, its original.
        self._retyped: dict[int, torch.UntypedStorage] = {}  # Those that are viewed in more than one dtype.
        # Once such a value has become a Python number or a size, anything may depend on it.
        self.escaped = 0
        self.has_drawn = False

    def _flags(self, tensor: torch.Tensor) -> torch.Tensor:
        storage = tensor.untyped_storage()
        flags = self._marks.get(storage_key(tensor), (storage, torch.zeros(0, dtype=torch.uint8)))[1]
        flags = (
            torch.cat([flags, flags.new_zeros(storage.nbytes() - len(flags))])
            if len(flags) < storage.nbytes()
            else flags
        )
        self._marks[storage_key(tensor)] = storage, flags
        return flags

    def marks(self, tensor: torch.Tensor) -> torch.Tensor:
        if storage_key(tensor) not in self._marks or not tensor.numel():
            return torch.zeros(tensor.shape, dtype=torch.uint8)
        return _bytes_of(tensor, self._flags(tensor)).amax(-1)

    def any_among(self, results: Any) -> bool:
        """Whether any element of the results, or of a subclass's inner tensors, has no single right value."""
        inner = [list(inner_tensors(leaf).values()) for leaf in tree_leaves(results)]
        return any(self.marks(tensor).any() for tensor in plain_tensors([results, inner]))

    def selected(self, result: torch.Tensor) -> tuple[Selection, torch.Tensor] | None:
        """The selection whose values or indices the result is, or is a clone of, and that part of it."""
        original = self._clones.get(storage_key(result), result)
        for selection in self._selections:
            for part in selection.parts:
                if part.is_set_to(original) and part.shape == result.shape and part.equal(result):
                    return selection, part
        return None

    def _set(self, tensor: torch.Tensor, marks: torch.Tensor) -> None:
        if not tensor.numel() or not (storage_key(tensor) in self._marks or marks.any()):
            return
        if tensor.is_contiguous():
            _bytes_of(tensor, self._flags(tensor)).copy_(marks[..., None])
        else:  # It may overlap itself, which `copy_` refuses.
            self._flags(tensor)[_positions(tensor)] = marks.expand(tensor.shape)[..., None]

    def _mark(self, tensor: torch.Tensor, where: Mask, reason: Exempt) -> None:
        if (mask := torch.as_tensor(where)).any():
            self._set(tensor, self.marks(tensor).maximum(mask.to(torch.uint8) * REASONS.index(reason)))

    def handle(self, call: OpCall) -> Any:
        stored = {id(t): self.marks(t) for t in call.operands if storage_key(t) in self._marks}
        inherited = {key: marks for key, marks in stored.items() if marks.any()}
        worst = max([self.escaped, *(int(marks.max()) for marks in inherited.values())])
        spread = self._spread(call, inherited) if inherited and not call.is_view else None
        # The op's own result is all that a resize keeps.
        kept = _positions(call.args[0]) if call.aten in ("resize", "resize_as") else None
        out = call.run()
        results = call.results(out)
        self.has_drawn |= call.is_random
        if kept is not None:
            self._mark(out, _outside(out, kept), Exempt.UNINITIALISED)
        elif call.aten in ("as_strided", "as_strided_copy") and results and call.operands:
            viewed = call.args[0].as_strided(*(call.arguments[key] for key in ("size", "stride", "storage_offset")))
            self._mark(out, _outside(viewed, _positions(call.args[0])), Exempt.BEYOND_TENSOR)
        elif call.func is torch.ops.aten.view.dtype and call.operands and out.dtype != call.args[0].dtype:
            self._mark(call.args[0], call.args[0].isnan(), Exempt.OUTSIDE_DOMAIN)  # A NaN may have any bits.
            self._retyped[storage_key(out)] = out.untyped_storage()
        elif call.aten == "view_as_real" and call.operands:
            self._mark(call.args[0], ~call.args[0].isfinite(), Exempt.OUTSIDE_DOMAIN)  # Either part may be the NaN.
        if call.is_view:
            return out
        if call.tagged(torch.Tag.data_dependent_output) or call.tagged(torch.Tag.dynamic_output_shape):
            is_gather = call.aten == "index" and not any(t.dtype == torch.bool for t in call.operands[1:])
            self.escaped = self.escaped if is_gather else worst
        for position, result in enumerate(results):
            marks = spread[position] if spread else torch.tensor(worst, dtype=torch.uint8)
            if call.aten != "as_strided_copy" or worst:
                self._set(result, marks.clamp(min=self.escaped))
        for written in map(storage_key, call.written):
            self._selections = [s for s in self._selections if written not in map(storage_key, s.parts)]
        if call.aten == "clone" and inherited:
            self._clones[storage_key(out)] = call.args[0]
        for result, where, reason in self._sources(call, out, results) if results else ():
            self._mark(result, where, reason)
        return out

    def _spread(self, call: OpCall, inherited: dict[int, torch.Tensor]) -> list[torch.Tensor] | None:
        """The marks that each result gets from the operands, by their ids. None if any element may depend on them."""
        index = call.arguments.get("index", call.arguments.get("indices"))
        if inherited.keys() == {id(index)} and inherited[id(index)].max() == _TIE:
            for selection in self._selections:
                if (reach := selection.reach(call, index)) is not None:
                    return [reach.to(torch.uint8) * _TIE]
        return reached(call, inherited)

    def _sources(
        self, call: OpCall, out: Any, results: list[torch.Tensor]
    ) -> Iterator[tuple[torch.Tensor, Mask, Exempt]]:
        """The elements that the op itself leaves open."""
        namespace = str(getattr(call.func, "namespace", ""))
        is_collective = "c10d" in namespace and "wait" not in call.name
        is_collective |= (namespace, call.name) == ("_dtensor", "shard_dim_alltoall")
        reads_beyond_operand = any(test(call) for test in _READING_BEYOND_OPERANDS)
        selection = None if reads_beyond_operand else selection_of(call, out)
        if selection and not self.marks(selection.indices).any():
            self._selections.append(selection)
        for result in results:
            yield result, call.aten in _ALLOCATING, Exempt.UNINITIALISED
            yield result, call.is_random, Exempt.RANDOM
            yield result, is_collective, Exempt.COLLECTIVE
            yield result, reads_beyond_operand, Exempt.OUTSIDE_DOMAIN
            yield result, _arbitrary_gradient(call, result), Exempt.OUTSIDE_DOMAIN
            yield result, is_unordered(call), Exempt.UNORDERED
        for result in results if _has_overflowed_variance(call) else ():
            yield result, True, Exempt.OUTSIDE_DOMAIN
        for written in call.written:
            clobbers = any(_clobbers(call, written, operand) for operand in call.operands)
            yield written, clobbers or _overlaps_itself(written), Exempt.OVERLAP
            # As for a view that is taken after the write.
            has_real_base = written.is_complex() and written._base is not None and not written._base.is_complex()
            if has_real_base or storage_key(written) in self._retyped:
                yield written, ~written.isfinite() if written.is_complex() else written.isnan(), Exempt.OUTSIDE_DOMAIN
        yield results[0], _written_twice(call, results[0]), Exempt.WRITTEN_TWICE
        yield results[0], _outside_domain(call, results[0]), Exempt.OUTSIDE_DOMAIN
        yield results[0], _redrawn_tail(call, results[0]), Exempt.REDRAWN
        yield results[0], _zero_of_either_sign(call, results[0]), Exempt.OUTSIDE_DOMAIN
        for mean in _means_of_infinities(call, results):
            yield mean, ~mean.isfinite(), Exempt.OUTSIDE_DOMAIN
        if selection:
            yield selection.indices, selection.tied(), Exempt.TIE
