"""Ops that choose among values: which of their indices break a tie, and which results may come in any order."""

from dataclasses import dataclass
from typing import Any

import torch

from shapefuzz.oracles.tolerance.dispatch import OpCall, storage_key

_ALONG_A_DIM = {
    "max", "min", "argmax", "argmin", "median", "nanmedian", "kthvalue", "mode", "topk", "sort", "cummax", "cummin",
}  # fmt: skip
_POOLS = {
    "max_pool2d_with_indices": 2,
    "max_pool3d_with_indices": 3,
    "adaptive_max_pool2d": 2,
    "adaptive_max_pool3d": 3,
    "fractional_max_pool2d": 2,
    "fractional_max_pool3d": 3,
}


def is_unordered(call: OpCall) -> bool:
    return call.aten == "topk" and not call.arguments["sorted"] and call.arguments["k"] > 1


def _alike(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """Equal, or so near that rounding decides which is larger."""
    if not a.is_floating_point():
        return a == b
    return torch.isclose(a, b, rtol=2 * torch.finfo(a.dtype).eps, atol=0, equal_nan=True)


def _ranks(rows: torch.Tensor) -> torch.Tensor:
    """For each element, its place in the order of its row. Neighbours that are alike share a place."""
    ordered, order = rows.sort(1)
    places = (~_alike(ordered, torch.cat([ordered[:, :1], ordered[:, :-1]], 1))).cumsum(1)
    return torch.empty_like(places).scatter_(1, order, places)


@dataclass(frozen=True)
class Selection:
    """Each of `indices` points into a row of `source`, which is one of its planes for a pool, or else along `dim`."""

    call: OpCall
    source: torch.Tensor
    values: torch.Tensor | None
    indices: torch.Tensor
    dim: int | None

    @property
    def parts(self) -> list[torch.Tensor]:
        return [self.indices] if self.values is None else [self.values, self.indices]

    def _by_row(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.call.aten in _POOLS:
            return tensor.flatten(-_POOLS[self.call.aten]).flatten(0, -2)
        if self.dim is None:
            return tensor.reshape(1, -1)
        kept = tensor if tensor.dim() == self.source.dim() else tensor.unsqueeze(self.dim)
        return kept.movedim(self.dim, -1).reshape(-1, kept.size(self.dim))

    def _shaped(self, by_row: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
        if self.dim is None or like.dim() != self.source.dim():
            return by_row.reshape(like.shape)
        return by_row.reshape(like.movedim(self.dim, -1).shape).movedim(-1, self.dim)

    def tied(self) -> torch.Tensor:
        """For each index, whether another one would do."""
        ranks = _ranks(self._by_row(self.source))
        if self.call.aten in _POOLS:  # Only a tie within one window counts, so the pool itself is asked.
            favour = torch.arange(ranks.size(1), dtype=torch.float64) / (2 * ranks.size(1))
            keys = (self._shaped(ranks + sign * favour, self.source) for sign in (1, -1))
            rest = [arg.double() if torch.is_tensor(arg) else arg for arg in self.call.args[1:]]
            last, first = (self.call.func(key, *rest, **self.call.kwargs)[1] for key in keys)
            return torch.ne(first, last)
        counts = torch.zeros_like(ranks).scatter_add_(1, ranks, torch.ones_like(ranks))
        return self._shaped(counts.gather(1, ranks.gather(1, self._by_row(self.indices))) > 1, self.indices)

    def reach(self, call: OpCall, index: Any) -> torch.Tensor | None:
        """If the call writes through the indices, as their backward pass does: the elements that a tie decides."""
        if storage_key(index) != storage_key(self.indices):
            return None
        target = call.arguments.get("self", index)
        if call.aten in ("scatter", "scatter_add"):
            fits = self.dim is not None and call.arguments["dim"] % max(1, target.dim()) == self.dim
        else:
            fits = call.aten == f"{self.call.aten}_backward"
        if not (fits and target.shape == self.source.shape and self._by_row(index).equal(self._by_row(self.indices))):
            return None
        ranks = _ranks(self._by_row(self.source))
        chosen = ranks.gather(1, self._by_row(self.indices))
        ties = torch.zeros_like(ranks).scatter_add_(1, chosen, self._by_row(self.tied()).long())
        return self._shaped(ties.gather(1, ranks) > 0, self.source)

    def _pointed_at(self, indices: torch.Tensor) -> torch.Tensor:
        rows = self._by_row(self.source)
        return rows.gather(1, self._by_row(indices).clamp(0, rows.size(1) - 1))

    def misses(self, other: torch.Tensor) -> torch.Tensor:
        """For each of the other indices, whether it points at a value that ours does not."""
        theirs = self._by_row(other)
        outside = (theirs < 0) | (theirs >= self._by_row(self.source).size(1))
        return self._shaped(outside | ~_alike(self._pointed_at(other), self._pointed_at(self.indices)), other)

    def in_our_order(self, ours: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
        """Another run's values or indices, each put where our value of the same rank is."""
        key = self._pointed_at if ours is self.indices else self._by_row
        ranked = self._by_row(other).gather(1, key(other).argsort(dim=1, stable=True))
        return self._shaped(ranked.scatter(1, key(ours).argsort(dim=1, stable=True), ranked), other)


def selection_of(call: OpCall, out: Any) -> Selection | None:
    """None unless the call returns indices whose ties it may break as it likes."""
    if call.aten not in _ALONG_A_DIM and call.aten not in _POOLS:
        return None
    source, (values, indices) = call.args[0], out if isinstance(out, tuple) else (None, out)
    returns_indices = isinstance(out, tuple) or call.aten.startswith("arg")
    if not returns_indices or call.arguments.get("stable") or source.numel() < 2 or not indices.numel():
        return None
    dim = call.arguments.get("dim")
    return Selection(call, source.clone(), values, indices, None if dim is None else dim % source.dim())
