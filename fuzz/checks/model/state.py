"""Putting a model back as it was, so that every run starts from the same state.

The model is never copied: that would fail on a lock or on `weight_norm`, and a copy is not what the user runs.
"""

import operator
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import torch

from shapefuzz.checks.model.reach import Reach, is_generator
from shapefuzz.checks.model.trees import same_bits, tensors

_LARGE = 4096


def contents(holder: Any) -> Any:
    if isinstance(holder, tuple):  # A variable or an attribute: its owner and its name.
        return [holder[0].get(holder[1]) if isinstance(holder[0], dict) else getattr(holder[0], holder[1], None)]
    if isinstance(holder, torch.Tensor):
        return holder.data, holder.detach().clone(), holder.requires_grad
    if isinstance(holder, dict):
        return [*holder.keys(), *holder.values()]
    if isinstance(holder, list | set | deque):
        return list(holder)
    return holder.get_state() if isinstance(holder, torch.Generator) else holder.__getstate__()


def put_back(holder: Any, saved: Any) -> None:
    if isinstance(holder, tuple):
        owner, name = holder
        owner.update({name: saved[0]}) if isinstance(owner, dict) else setattr(owner, name, saved[0])
    elif isinstance(holder, torch.Tensor):
        memory, values, requires_grad = saved
        if holder.grad_fn and not requires_grad:  # A write has made it part of a graph.
            (holder if holder._base is None else holder._base).detach_()
        holder.data = memory  # `.data = ` may have given it the memory of another tensor.
        memory.copy_(values)
    elif isinstance(holder, dict):
        holder.clear()
        for key, value in zip(saved, saved[len(saved) // 2 :], strict=False):
            holder[key] = value
    elif isinstance(holder, list | set | deque):
        holder.clear()
        holder.update(saved) if isinstance(holder, set) else holder.extend(saved)
    else:
        holder.set_state(saved) if isinstance(holder, torch.Generator) else holder.__setstate__(saved)


def _place(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


class Snapshot:
    """Of all that the `roots` reach. `changed` has the address of each holder that some run has changed."""

    def __init__(self, roots: Mapping[str, Any]) -> None:
        self.reach = Reach(roots)
        holders = self.reach.holders
        self._saved = {at: contents(holder) for at, holder in holders.items()}
        self.generators = [at for at, holder in holders.items() if is_generator(holder)]
        self.changed: dict[str, None] = {}
        # Large tensors that have not been seen to change, with their versions. Comparing them costs as much as a call.
        self._at_rest = {
            at: holder._version
            for at, holder in holders.items()
            if isinstance(holder, torch.Tensor) and holder.numel() > _LARGE and not holder.is_inference()
        }

    def _differing(self, thoroughly: bool = False) -> Iterator[tuple[str, Any]]:
        for at, holder in self.reach.holders.items():
            saved = self._saved[at]
            if isinstance(holder, torch.Tensor):
                is_at_rest = not thoroughly and at in self._at_rest and self._at_rest[at] == holder._version
                memory, values, requires_grad = saved
                has_joined_a_graph, has_moved = holder.grad_fn and not requires_grad, _place(holder) != _place(memory)
                if has_joined_a_graph or has_moved or not (is_at_rest or same_bits(holder, values)):
                    yield at, holder
            elif at not in self.generators:
                now = contents(holder)
                if len(now) != len(saved) or not all(map(operator.is_, now, saved)):
                    yield at, holder

    def written_in_place(self, thoroughly: bool) -> list[str]:
        return [at for at, holder in self._differing(thoroughly) if isinstance(holder, torch.Tensor)]

    def written(self) -> dict[str, torch.Tensor]:
        """The tensors that have been written to, or put anywhere, since all was last put back."""
        found = {}
        for at, holder in self._differing():
            if isinstance(holder, torch.Tensor):
                found[at] = holder
                continue
            old = set(map(id, self._saved[at]))
            for address, item in self.reach.items(at, holder):
                with suppress(TypeError, ValueError):  # Not every array can be a tensor.
                    found |= {} if id(item) in old else tensors(item, address)
        return found

    def restore(self, thoroughly: bool = False) -> None:
        """Neither `.data` nor batch norm counts its writes, so planning and the last run are followed `thoroughly`."""
        for at, holder in self._differing(thoroughly):
            self.changed[at] = None
            self._at_rest.pop(at, None)
            put_back(holder, self._saved[at])
        for at in self.generators:
            put_back(self.reach.holders[at], self._saved[at])
