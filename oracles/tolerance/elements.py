"""Comparing two tensors element by element."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain, takewhile
from typing import Any, Generic, TypeVar

import torch
from torch.testing._comparison import default_tolerances

from shapefuzz.oracles.skips import Exempt
from shapefuzz.oracles.tolerance.chance import Reseeded, implausible
from shapefuzz.oracles.tolerance.rounding import Rounding
from shapefuzz.oracles.tolerance.ties import is_unordered
from shapefuzz.oracles.tolerance.undefined import REASONS, Undefined

Key = TypeVar("Key")
# Among many elements, some will have moved little in each of a few runs, by chance.
_DIRECTIONS = (2, 3, 1, -1, 4, 5, 6, 7, 8, 9)
_SEEDS = range(1, 65)
_BY_CHANCE = REASONS.index(Exempt.UNORDERED)  # This mark and the lower ones are of values that another seed changes.
# A run draws eager's own numbers if every other seed changes this many times more elements than it does.
_FEWER_THAN_BY_CHANCE = 4
# Each run moves a result by one rounding error. A kernel may make several, but for half precision mostly in float32.
_MARGIN, _MARGIN_FOR_HALF = 4, 2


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


def _typical(tensor: torch.Tensor) -> float:
    return float(_magnitude(tensor).median()) if tensor.numel() else 0.0


def differing(expected: torch.Tensor, actual: torch.Tensor) -> torch.Tensor:
    """Integers and bools have to be equal. Floats get `torch.testing`'s relative tolerance, and no absolute one."""
    relative = default_tolerances(expected.dtype)[0]
    # Kernels may flush what is below float32's normal numbers to zero.
    flushed = torch.finfo(torch.float32 if expected.dtype == torch.half else expected.dtype).tiny if relative else 0
    return distance(expected, actual) > flushed + relative * _magnitude(expected)


def _far(expected: torch.Tensor, actual: torch.Tensor) -> torch.Tensor:
    """The elements of which half the digits differ. It is a first look, which needs no further run."""
    relative = 0 if _is_exact_type(expected) else torch.finfo(expected.dtype).eps ** 0.5
    return distance(expected, actual) > relative * (_magnitude(expected) + _typical(expected))


def _is_unstable(expected: torch.Tensor, allowed: torch.Tensor) -> torch.Tensor:
    """Where rounding moves the first digit, as at a pole or a step. Other roundings may move it without limit."""
    typical = max(1, _typical(expected))
    # Where most of the large elements are, as for a singular matrix, a few may have moved little by chance.
    are_most = bool(allowed.numel()) and float(allowed.median()) > typical > 1
    return (allowed > _magnitude(expected) / 2 + typical / 2) | are_most


def script_tolerances(expected: torch.Tensor, actual: torch.Tensor, random: bool = False) -> tuple[float, float]:
    """`rtol` and `atol` with which `assert_close` fails on each of these elements: its own, wherever those will do.

    Another `random` value may be right, so then `atol` is as large as it can be.
    """
    relative, absolute = default_tolerances(expected.dtype)
    gap = float((distance(expected, actual) - relative * _magnitude(expected)).min().clamp(0, 1e300))
    return relative, absolute if gap > absolute and not random else float(f"{gap / 2:.1g}")


def tolerance_arguments(expected: torch.Tensor, actual: torch.Tensor, random: bool = False) -> str:
    """The same, as the source of further arguments. It is empty for the defaults."""
    rtol, atol = script_tolerances(expected, actual, random)
    return "" if (rtol, atol) == default_tolerances(expected.dtype) else f", rtol={rtol}, atol={atol}"


def _is_by_chance(marks: torch.Tensor) -> torch.Tensor:
    return (marks > 0) & (marks <= _BY_CHANCE)


def same_data(a: torch.Tensor, b: torch.Tensor) -> bool:
    if a.dtype != b.dtype or a.shape != b.shape:
        return False
    return (a.dtype != torch.complex32 and torch.equal(a, b)) or not differing(a, b).any()


@dataclass(frozen=True)
class Mismatch:
    """`wrong` holds the flat positions that nothing excuses. If others have no right value, `exempt` says why.

    `compared` counts the elements that have one right value. With none, and nothing wrong, there is no verdict.
    With `random`, some wrong elements are random ones, so a script has to seed both sides.
    """

    wrong: tuple[int, ...]
    compared: int
    exempt: Exempt | None = None
    random: bool = False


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
        self._runs: dict[tuple[type, int], Mapping[Key, torch.Tensor]] = {}

    @cached_property
    def _tracked(self) -> Mapping[Key, torch.Tensor]:
        return self.rerun(self.undefined)

    @cached_property
    def _precise(self) -> Mapping[Key, torch.Tensor]:
        return self.precise()

    def _reruns(self, key: Key, mode: type[Rounding | Reseeded], seeds: Sequence[int]) -> Iterator[torch.Tensor]:
        """Each run is made once, when it is first needed."""
        for seed in seeds:
            if (mode, seed) not in self._runs:
                self._runs[mode, seed] = self.rerun(mode(seed))
            if key in self._runs[mode, seed]:
                yield self._runs[mode, seed][key]

    def has_stable_size(self, key: Key) -> bool:
        """Whether its size is the same whatever is random, and however results are rounded."""
        rounded = (run.shape == self.expected[key].shape for run in self._reruns(key, Rounding, _DIRECTIONS))
        return not (self._tracked and self.undefined.escaped) and all(rounded)

    @cached_property
    def _twice(self) -> list[Mapping[Key, torch.Tensor]]:
        return [self.rerun(nullcontext()) for _ in range(2)]

    def is_repeatable(self, key: Key, actual: torch.Tensor) -> bool:
        """If not, the spread of further runs would pass for rounding. It matters only where `actual` is far off."""
        size = self.expected[key].shape
        if not _far(self.expected[key], actual).any() or any(key not in run for run in self._twice):
            return True
        first, second = (run[key] for run in self._twice)
        if not first.shape == second.shape == size:
            return False
        return not (differs := _far(first, second)).any() or not (differs & (self._marks(key) == 0)).any()

    def _marks(self, key: Key) -> torch.Tensor:
        tracked, size = self._tracked.get(key), self.expected[key].shape
        if tracked is None:
            return torch.full(size, REASONS.index(Exempt.NOT_TRACKED))
        marks = self.undefined.marks(tracked) if tracked.shape == size else torch.zeros(size, dtype=torch.uint8)
        # A Python number has no storage to carry its marks.
        return marks.clamp(min=self.undefined.escaped) if not size or tracked.shape != size else marks

    def _by_rounding_alone(self, key: Key, run: torch.Tensor) -> torch.Tensor:
        """Some ops take another route under any dispatch mode. What that changes must not pass for rounding."""
        expected = self.expected[key]
        if run.shape != expected.shape or _is_exact_type(expected) or not _far(expected, run).any():
            return run
        unrounded = self._tracked.get(key, expected)
        if unrounded.shape != expected.shape:
            return run
        is_shifted = _far(expected, unrounded) & expected.isfinite() & unrounded.isfinite()
        return torch.where(is_shifted, expected + (run - unrounded), run)

    def _allowances(self, key: Key) -> Iterator[torch.Tensor]:
        """For each element: a few rounding errors. It grows with each run."""

        def runs() -> Iterator[torch.Tensor]:
            yield from (self._by_rounding_alone(key, run) for run in self._reruns(key, Rounding, _DIRECTIONS))
            yield self._precise.get(key, expected)

        expected = self.expected[key]
        moved = distance(expected, expected)
        margin = _MARGIN_FOR_HALF if expected.dtype in (torch.float16, torch.bfloat16) else _MARGIN
        # The largest number of the type is a constant, such as `nan_to_num` gives. Float64 has its own.
        largest = _is_largest(expected)
        for run in (run for run in runs() if run.shape == expected.shape):
            moved = moved.maximum(distance(expected, run).masked_fill(largest & _is_largest(run), 0))
            yield margin * moved

    def rounding(self, key: Key) -> torch.Tensor:
        return reduce(torch.maximum, self._allowances(key), torch.zeros(self.expected[key].shape))

    def _rounding_for(self, key: Key, gaps: torch.Tensor) -> torch.Tensor:
        """The allowance after as few runs as it takes to cover the gaps."""
        allowed = torch.zeros_like(gaps)
        for allowed in self._allowances(key) if gaps.any() else ():
            if (gaps <= allowed).all():
                break
        return allowed

    def is_open(self, key: Key) -> torch.Tensor:
        """For each element, whether it has no single right value."""
        return (self._marks(key) != 0) | _is_unstable(self.expected[key], self.rounding(key))

    def is_inexact(self, key: Key) -> bool:
        return bool(self._marks(key).any() or self.rounding(key).any())

    def for_script(self, key: Key, actual: torch.Tensor, wrong: Sequence[int]) -> tuple[float, float]:
        """`rtol` and `atol` with which `torch.testing.assert_close` fails at the `wrong` positions."""
        expected, actual, marks = (t.flatten()[list(wrong)] for t in (self.expected[key], actual, self._marks(key)))
        return script_tolerances(expected, actual, bool(_is_by_chance(marks).any()))

    def _reseeded(self, key: Key) -> Iterator[torch.Tensor]:
        return (run for run in self._reruns(key, Reseeded, _SEEDS) if run.shape == self.expected[key].shape)

    def _same_in_any_order(self, key: Key, among: torch.Tensor) -> torch.Tensor:
        """Such as the sum of what `topk` returns unsorted."""
        expected, allowed, shuffles = self.expected[key], self.rounding(key), 0
        for run in self._reseeded(key):
            among, shuffles = among & (distance(expected, run) <= allowed), shuffles + 1
            if not among.any():
                break
        # After a random op, an element may stay the same for many seeds and still be open.
        return among & (shuffles == len(_SEEDS) and not self.undefined.has_drawn)

    def _draws_alike(self, key: Key, actual: torch.Tensor, random: torch.Tensor) -> bool:
        """Whether its random elements are so much nearer to eager's than any other seed's that it has eager's seed."""
        expected = self.expected[key]
        least = _FEWER_THAN_BY_CHANCE * max(1, int(_far(expected, actual)[random].sum()))
        enough = (_far(expected, run)[random].sum() >= least for run in self._reseeded(key))
        if next(enough, False):
            return all(enough)
        # What no seed changes is as good as defined.
        unchanged = (not differing(expected, run)[random].any() for run in self._reseeded(key))
        return sum(takewhile(bool, unchanged)) == len(_SEEDS)

    def _implausible(self, key: Key, actual: torch.Tensor, random: torch.Tensor) -> torch.Tensor:
        def numbers(tensor: torch.Tensor) -> torch.Tensor:
            return (tensor.abs() if tensor.is_complex() else tensor)[random].double()

        if next(self._reseeded(key), None) is None or actual.dtype == torch.bool:
            return torch.zeros_like(random)
        runs = map(numbers, chain([self.expected[key]], self._reseeded(key)))
        return random.masked_scatter(random, implausible(numbers(actual), runs))

    def judge(self, key: Key, actual: torch.Tensor, differs: torch.Tensor | None = None) -> Mismatch:
        """`actual` has the expected size and dtype. `differs` stands in for the default tolerance."""
        expected = self.expected[key]
        differs = differing(expected, actual) if differs is None else differs
        if not _far(expected, actual).any():  # Most differences are of rounding alone, and need no marks.
            gaps = distance(expected, actual).masked_fill(~differs, 0)
            allowed = self._rounding_for(key, gaps)
            if ((gaps <= allowed) & (allowed.isfinite() | ~differs)).all():
                return Mismatch((), expected.numel())

        marks, wrong = self._marks(key), torch.zeros_like(differs)
        selected = self.undefined.selected(self._tracked[key]) if marks.any() and key in self._tracked else None
        if selected and selected[1].shape == expected.shape and selected[1].equal(expected):
            selection, part = selected
            if is_unordered(selection.call):
                actual = selection.in_our_order(part, actual)
                differs = differing(expected, actual)
            if part is selection.indices:  # A tied index still has to point at the right value.
                differs = differs & selection.misses(actual)
            marks = torch.zeros_like(marks)

        if (unordered := differs & (marks == REASONS.index(Exempt.UNORDERED))).any():
            marks = marks.masked_fill(self._same_in_any_order(key, unordered), 0)
        random = _is_by_chance(marks)
        if (differs & random).any():
            if self._draws_alike(key, actual, random):
                marks = marks.masked_fill(random & (marks != REASONS.index(Exempt.REDRAWN)), 0)
            if (differs & (still_random := _is_by_chance(marks))).any():
                wrong = differs & self._implausible(key, actual, still_random)

        gaps = distance(expected, actual).masked_fill(~differs | (marks != 0), 0)
        allowed = self._rounding_for(key, gaps)
        beyond = (gaps > allowed) | allowed.isinf()
        unstable = beyond & (marks == 0) & _is_unstable(expected, allowed)
        wrong |= beyond & (marks == 0) & ~unstable
        marks = marks.masked_fill(unstable, REASONS.index(Exempt.UNSTABLE))
        exempt = REASONS[int(marks[differs].max())] if differs.any() else None
        compared = int((marks == 0).sum()) if exempt else expected.numel()
        positions = tuple(wrong.flatten().nonzero().flatten().tolist())
        return Mismatch(positions, compared, exempt, bool((wrong & random).any()))
