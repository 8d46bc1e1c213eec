"""Ops that return the index of a value, and which of those indices break a tie."""

from dataclasses import dataclass
from typing import Any

import torch

from shapefuzz.oracles.tolerance.dispatch import OpCall

_ALONG_A_DIM = {
    "max",
    "min",
    "argmax",
    "argmin",
    "median",
    "nanmedian",
    "kthvalue",
    "mode",
    "topk",
    "sort",
    "cummax",
    "cummin",
}
_POOLS = {
    "max_pool2d_with_indices": 2,
    "max_pool3d_with_indices": 3,
    "adaptive_max_pool2d": 2,
    "adaptive_max_pool3d": 3,
}


def _alike(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """Equal, or so near that rounding decides which is larger."""
    if not a.is_floating_point():
        return a == b
    return torch.isclose(a, b, rtol=2 * torch.finfo(a.dtype).eps, atol=0, equal_nan=True)


@dataclass(frozen=True)
class Selection:
    """Each of `indices` points into one row of `rows`. `dim` is where a row's indices lie, if it has several."""

    rows: torch.Tensor
    indices: torch.Tensor
    dim: int | None = None

    def _by_row(self, indices: torch.Tensor) -> torch.Tensor:
        moved = indices if self.dim is None else indices.movedim(self.dim, -1)
        return moved.reshape(len(self.rows), -1)

    def _as_indices(self, by_row: torch.Tensor) -> torch.Tensor:
        if self.dim is None:
            return by_row.reshape(self.indices.shape)
        return by_row.reshape(self.indices.movedim(self.dim, -1).shape).movedim(-1, self.dim)

    def tied(self) -> torch.Tensor:
        """For each index, whether its row holds that value more than once."""
        chosen = self.rows.gather(1, self._by_row(self.indices))
        counts = [_alike(self.rows, column[:, None]).sum(1) for column in chosen.unbind(1)]
        return self._as_indices(torch.stack(counts, 1) > 1)

    def misses(self, other: torch.Tensor) -> torch.Tensor:
        """For each of the other indices, whether it points at a value that ours does not."""
        theirs = self._by_row(other)
        inside = theirs.clamp(0, self.rows.size(1) - 1)
        same = _alike(self.rows.gather(1, inside), self.rows.gather(1, self._by_row(self.indices)))
        return self._as_indices((theirs != inside) | ~same)


def selection_of(call: OpCall, out: Any) -> Selection | None:
    """None unless the call returns indices whose ties it may break as it likes."""
    if call.name not in _ALONG_A_DIM and call.name not in _POOLS:
        return None
    source, indices = call.args[0], out[1] if isinstance(out, tuple) else out
    returns_indices = isinstance(out, tuple) or call.name.startswith("arg")
    if not returns_indices or call.arguments.get("stable") or source.numel() < 2 or not indices.numel():
        return None
    if call.name in _POOLS:
        return Selection(source.flatten(-_POOLS[call.name]).flatten(0, -2).clone(), indices)
    if (dim := call.arguments["dim"]) is None:
        return Selection(source.reshape(1, -1).clone(), indices)
    rows = source.movedim(dim, -1).reshape(-1, source.size(dim)).clone()
    return Selection(rows, indices, dim if indices.dim() == source.dim() else None)
