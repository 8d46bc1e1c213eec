"""Comparing two tensors element by element."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import torch
from torch.testing._comparison import default_tolerances

from shapefuzz.oracles.skips import Exempt
from shapefuzz.oracles.tolerance.rounding import Rounding
from shapefuzz.oracles.tolerance.undefined import REASONS, Undefined

Key = TypeVar("Key")
_DIRECTIONS = (1, -1, 2, 3)
# Each run moves a result by one rounding error, and a kernel may make several.
_MARGIN = 4


def _is_exact_type(tensor: torch.Tensor) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex())


def distance(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """For each element. It is 0 between NaNs, and infinite where just one of the two is not finite."""
    unequal = a != b if _is_exact_type(a) and _is_exact_type(b) else None
    a, b = (side.to(torch.complex128 if a.is_complex() or b.is_complex() else torch.float64) for side in (a, b))
    if unequal is not None:  # A double cannot tell large integers apart.
        return torch.where(unequal, (a - b).abs().clamp(min=1), 0)
    # Complex arithmetic does not say which part of an infinity is NaN.
    same = ~a.isfinite() & ~b.isfinite() if a.is_complex() else a.isnan() & b.isnan()
    return torch.where(same | (a == b), 0, (a - b).abs().nan_to_num(torch.inf, torch.inf))


def _magnitude(tensor: torch.Tensor) -> torch.Tensor:
    return distance(tensor, torch.zeros_like(tensor)).nan_to_num(0, 0, 0)


def _is_largest(tensor: torch.Tensor) -> torch.Tensor:
    return _magnitude(tensor) == (torch.finfo(tensor.dtype).max if tensor.is_floating_point() else torch.inf)


def differing(expected: torch.Tensor, actual: torch.Tensor) -> torch.Tensor:
    """Integers and bools have to be equal; floats get `torch.testing`'s tolerance, by the size of each element."""
    relative, absolute = default_tolerances(expected.dtype)
    return distance(expected, actual) > absolute + relative * _magnitude(expected)


def same_data(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.dtype == b.dtype and a.shape == b.shape and (torch.equal(a, b) or not differing(a, b).any())


@dataclass(frozen=True)
class Mismatch:
    """`wrong` holds the flat positions that nothing excuses. If others have no right value, `exempt` says why.

    `compared` counts the elements that have one right value. With none, and nothing wrong, there is no verdict.
    """

    wrong: tuple[int, ...]
    compared: int
    exempt: Exempt | None = None


class Tolerance(Generic[Key]):
    """How far each of the `expected` results may be off. Nothing runs until a difference has to be judged.

    `rerun(mode)` gives the same results from a run under a dispatch mode, and `precise()` from one in float64. Each
    gives none if that run fails.
    """

    def __init__(
        self,
        expected: Mapping[Key, torch.Tensor],
        rerun: Callable[[AbstractContextManager[Any]], Mapping[Key, torch.Tensor]],
        precise: Callable[[], Mapping[Key, torch.Tensor]],
    ) -> None:
        self.expected, self.rerun, self.precise = expected, rerun, precise
        self.undefined = Undefined()

    @cached_property
    def _tracked(self) -> Mapping[Key, torch.Tensor]:
        return self.rerun(self.undefined)

    @cached_property
    def _rounded(self) -> list[Mapping[Key, torch.Tensor]]:
        return [*(self.rerun(Rounding(direction)) for direction in _DIRECTIONS), self.precise()]

    def has_stable_size(self, key: Key) -> bool:
        """Whether its size is the same whatever is random, and however results are rounded."""
        tracked, size = self._tracked, self.expected[key].shape
        rounded = (run[key].shape == size for run in self._rounded[:-1] if key in run)
        return not (tracked and self.undefined.escaped) and all(rounded)

    def _marks(self, key: Key) -> torch.Tensor:
        tracked, size = self._tracked.get(key), self.expected[key].shape
        if tracked is None:
            return torch.full(size, REASONS.index(Exempt.NOT_TRACKED))
        marks = self.undefined.marks(tracked) if tracked.shape == size else torch.zeros(size, dtype=torch.uint8)
        # A Python number has no storage to carry its marks.
        return marks.clamp(min=self.undefined.escaped) if not size or tracked.shape != size else marks

    def rounding(self, key: Key) -> torch.Tensor:
        """For each element: a few rounding errors, but without limit at a pole or a step."""
        expected = self.expected[key]
        others = [run[key] for run in self._rounded if key in run and run[key].shape == expected.shape]
        moved = torch.stack([distance(expected, other) for other in (expected, *others)]).amax(0)
        if expected.is_floating_point():
            # The largest number of the type is a constant, such as `nan_to_num` gives. Float64 has its own.
            moved = moved.masked_fill(torch.stack([*map(_is_largest, (expected, *others))]).all(0), 0)
        first_digit_moves = 2 * _MARGIN * moved > 1 + _magnitude(expected)
        return (_MARGIN * moved).masked_fill(first_digit_moves, torch.inf)

    def is_open(self, key: Key) -> torch.Tensor:
        """For each element, whether it has no single right value."""
        return (self._marks(key) != 0) | self.rounding(key).isinf()

    def is_inexact(self, key: Key) -> bool:
        return bool(self._marks(key).any() or self.rounding(key).any())

    def for_script(self, key: Key, actual: torch.Tensor, wrong: Sequence[int]) -> tuple[float, float]:
        """`rtol` and `atol` with which `torch.testing.assert_close` fails at the `wrong` positions."""
        relative, absolute = default_tolerances(self.expected[key].dtype)
        expected, actual = (side.flatten()[list(wrong)] for side in (self.expected[key], actual))
        beyond = distance(expected, actual) - relative * _magnitude(expected)
        return relative, max(0.0, min(absolute, float(beyond.min()) / 2))

    def judge(self, key: Key, actual: torch.Tensor, differs: torch.Tensor | None = None) -> Mismatch:
        """`actual` has the expected size and dtype. `differs` stands in for the default tolerance."""
        expected = self.expected[key]
        differs = differing(expected, actual) if differs is None else differs
        marks = self._marks(key)
        exempt = REASONS[int(marks[differs].max())] if differs.any() else None
        wrong = differs & (marks == 0)
        tracked = self._tracked.get(key)
        for selection in self.undefined.selections:
            # A tied index still has to point at the right value.
            if tracked is not None and selection.indices.is_set_to(tracked) and selection.indices.equal(expected):
                if not (misses := differs & selection.misses(actual)).any():
                    exempt = None
                wrong |= misses
        defined = marks == 0
        if wrong.any():
            allowed = self.rounding(key)
            defined &= allowed.isfinite()
            exempt = exempt or (Exempt.UNSTABLE if (wrong & allowed.isinf()).any() else None)
            wrong &= distance(expected, actual) > allowed
        return Mismatch(
            tuple(wrong.flatten().nonzero().flatten().tolist()),
            int(defined.sum()) if exempt else expected.numel(),
            exempt,
        )
