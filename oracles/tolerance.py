"""Perturbing eager, to learn which of its results have no single right value."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


def _storages(tree: Any) -> set[int]:
    return {leaf.untyped_storage()._cdata for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)}


class MarkingUninitialised(TorchDispatchMode):
    """Fills uninitialised memory with a marker, and notes whether an op runs that has no single right result."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.arbitrary = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        out = func(*args, **(kwargs or {}))
        # Attention is tagged as random for its dropout, which is mostly off.
        seeded = torch.Tag.nondeterministic_seeded in getattr(func, "tags", ())
        self.arbitrary |= seeded and "attention" not in str(func)
        # Only a pointwise op is sure to read each element before it overwrites it.
        if torch.Tag.pointwise not in getattr(func, "tags", ()) and (written := (kwargs or {}).get("out")) is not None:
            self.arbitrary |= bool(_storages(written) & _storages(args))
        return out.fill_(True if out.dtype == torch.bool else 113) if "empty" in str(func) else out


class Perturbing(TorchDispatchMode):
    """Moves each fresh result that may have been rounded, by as much as another order of operations could."""

    def __init__(self, direction: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.direction = direction

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(kind is not torch.Tensor for kind in types):
            return NotImplemented  # The subclass then makes its inner calls under this mode.
        out = func(*args, **(kwargs or {}))
        operands = _storages((args, kwargs))
        for result in tree_leaves(out):
            if _may_be_rounded(result) and not _storages(result) & operands:
                # What has cancelled to nearly 0 still has the error of a typical element.
                sizes = result.abs().nan_to_num(0, 0, 0)
                result.add_(sizes + sizes.median().clamp(min=1), alpha=self.direction * torch.finfo(result.dtype).eps)
        return out


def _may_be_rounded(result: Any) -> bool:
    """Sums and products of small whole numbers and their halves are exact in any order."""
    floating = isinstance(result, torch.Tensor) and result.is_floating_point()
    return floating and bool((result * 16).frac().nan_to_num().any())


def distance(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """For each element. It is infinite where just one of the two is no number."""
    a, b = (side.to(torch.complex128 if a.is_complex() else torch.float64) for side in (a, b))
    return torch.where((a == b) | (a.isnan() & b.isnan()), 0, (a - b).abs().nan_to_num(torch.inf, torch.inf))


def tolerance(real: torch.Tensor, perturbed: list[torch.Tensor]) -> torch.Tensor:
    """How far perturbing moves each element: a rounding error or so, but without limit at a pole or a step."""
    alike = [other for other in perturbed if (other.shape, other.dtype) == (real.shape, real.dtype)]
    moved = torch.stack([distance(real, other) for other in (real, *alike)]).amax(0)
    # Where not even the first digit stands, the pole itself may be the next number.
    return moved.masked_fill(8 * moved > 1 + distance(real, torch.zeros_like(real)), torch.inf)
