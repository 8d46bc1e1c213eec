"""Tracks, element by element, which results have no single right value, and why."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from shapefuzz.oracles.readers.tensors import inner_tensors
from shapefuzz.oracles.skips import Exempt
from shapefuzz.oracles.tolerance.dispatch import OnPlainTensors, OpCall, plain_tensors, storage_key
from shapefuzz.oracles.tolerance.domains import (
    READING_BEYOND_OPERANDS,
    Mask,
    arbitrary_gradient,
    bytes_of,
    clobbers,
    has_overflowed_variance,
    lies_outside,
    means_of_infinities,
    outside_domain,
    overlaps_itself,
    positions_of,
    redrawn_tail,
    written_twice,
    zero_of_either_sign,
)
from shapefuzz.oracles.tolerance.spreading import reached
from shapefuzz.oracles.tolerance.ties import Selection, is_unordered, selection_of

# A mark is 0 for an element that has one right value, and else the position of its reason here.
REASONS: list[Exempt | None] = [None, *Exempt]
_TIE = REASONS.index(Exempt.TIE)
_ALLOCATING = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}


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
        return bytes_of(tensor, self._flags(tensor)).amax(-1)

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
            bytes_of(tensor, self._flags(tensor)).copy_(marks[..., None])
        else:  # It may overlap itself, which `copy_` refuses.
            self._flags(tensor)[positions_of(tensor)] = marks.expand(tensor.shape)[..., None]

    def _mark(self, tensor: torch.Tensor, where: Mask, reason: Exempt) -> None:
        if (mask := torch.as_tensor(where)).any():
            self._set(tensor, self.marks(tensor).maximum(mask.to(torch.uint8) * REASONS.index(reason)))

    def handle(self, call: OpCall) -> Any:
        stored = {id(t): self.marks(t) for t in call.operands if storage_key(t) in self._marks}
        inherited = {key: marks for key, marks in stored.items() if marks.any()}
        worst = max([self.escaped, *(int(marks.max()) for marks in inherited.values())])
        spread = self._spread(call, inherited) if inherited and not call.is_view else None
        # The op's own result is all that a resize keeps.
        kept = positions_of(call.args[0]) if call.aten in ("resize", "resize_as") else None
        out = call.run()
        results = call.results(out)
        self.has_drawn |= call.is_random
        if kept is not None:
            self._mark(out, lies_outside(out, kept), Exempt.UNINITIALISED)
        elif call.aten in ("as_strided", "as_strided_copy") and results and call.operands:
            viewed = call.args[0].as_strided(*(call.arguments[key] for key in ("size", "stride", "storage_offset")))
            self._mark(out, lies_outside(viewed, positions_of(call.args[0])), Exempt.BEYOND_TENSOR)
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
        reads_beyond_operand = any(test(call) for test in READING_BEYOND_OPERANDS)
        selection = None if reads_beyond_operand else selection_of(call, out)
        if selection and not self.marks(selection.indices).any():
            self._selections.append(selection)
        for result in results:
            yield result, call.aten in _ALLOCATING, Exempt.UNINITIALISED
            yield result, call.is_random, Exempt.RANDOM
            yield result, is_collective, Exempt.COLLECTIVE
            yield result, reads_beyond_operand, Exempt.OUTSIDE_DOMAIN
            yield result, arbitrary_gradient(call, result), Exempt.OUTSIDE_DOMAIN
            yield result, is_unordered(call), Exempt.UNORDERED
        for result in results if has_overflowed_variance(call) else ():
            yield result, True, Exempt.OUTSIDE_DOMAIN
        for written in call.written:
            is_clobbered = any(clobbers(call, written, operand) for operand in call.operands)
            yield written, is_clobbered or overlaps_itself(written), Exempt.OVERLAP
            # As for a view that is taken after the write.
            has_real_base = written.is_complex() and written._base is not None and not written._base.is_complex()
            if has_real_base or storage_key(written) in self._retyped:
                yield written, ~written.isfinite() if written.is_complex() else written.isnan(), Exempt.OUTSIDE_DOMAIN
        yield results[0], written_twice(call, results[0]), Exempt.WRITTEN_TWICE
        yield results[0], outside_domain(call, results[0]), Exempt.OUTSIDE_DOMAIN
        yield results[0], redrawn_tail(call, results[0]), Exempt.REDRAWN
        yield results[0], zero_of_either_sign(call, results[0]), Exempt.OUTSIDE_DOMAIN
        for mean in means_of_infinities(call, results):
            yield mean, ~mean.isfinite(), Exempt.OUTSIDE_DOMAIN
        if selection:
            yield selection.indices, selection.tied(), Exempt.TIE
