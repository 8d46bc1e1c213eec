"""Small Hypothesis strategies that the others are made of, and one example of a strategy by seed.

Each shrinks towards its first choice. They are cached, because making a strategy costs several times as much as
drawing from it.
"""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from functools import cache, lru_cache
from itertools import zip_longest
from typing import Any, TypeVar

from hypothesis import Verbosity, given, settings
from hypothesis import strategies as st

T = TypeVar("T")

# Hypothesis gives up on an example that takes more choices than fit in about this many bytes.
_BYTES_PER_EXAMPLE = 8192
_TRIES_PER_SEED = 20


@lru_cache(1024)
def integers(low: int, high: int) -> st.SearchStrategy[int]:
    return st.integers(low, high)


@lru_cache(1024)
def _weighted(rows: tuple[tuple[Any, int], ...]) -> st.SearchStrategy[Any]:
    unit = math.gcd(*(weight for _, weight in rows))
    return st.sampled_from([choice for choice, weight in rows for _ in range(weight // unit)])


def weighted(weights: Mapping[T, int]) -> st.SearchStrategy[T]:
    return _weighted(tuple(weights.items()))


def mix(usual: Sequence[T], *favoured: T) -> dict[T, int]:
    """Weights with which the favoured choices together are as likely as all the others together."""
    others = sum(choice not in favoured for choice in usual)
    return dict.fromkeys(usual, len(favoured) or 1) | dict.fromkeys(favoured, others or 1)


@cache
def chance(percent: int) -> st.SearchStrategy[bool]:
    unit = math.gcd(100, percent)
    return st.sampled_from([False] * ((100 - percent) // unit) + [True] * (percent // unit))


def pick(draw: st.DrawFn, items: Sequence[T]) -> T:
    """As `draw(st.sampled_from(items))`, with no new strategy for each list."""
    return items[draw(integers(0, len(items) - 1))]


def pick_distinct(draw: st.DrawFn, items: Sequence[T], count: int | None = None) -> list[T]:
    """`count` of the items in any order; by default, all of them."""
    left = list(items)
    wanted = len(left) if count is None else count
    return [left.pop(draw(integers(0, len(left) - 1)) if len(left) > 1 else 0) for _ in range(wanted)]


_REQUEST: ContextVar[Callable[[st.DataObject], None]] = ContextVar("request")


@cache
def _fuzz_target() -> Callable[[bytes], object]:
    # One target serves every strategy, since Hypothesis takes milliseconds to set one up.
    @settings(database=None, verbosity=Verbosity.quiet)
    @given(st.data())
    def serve(data: st.DataObject) -> None:
        _REQUEST.get()(data)

    target: Callable[[bytes], object] = serve.hypothesis.fuzz_one_input  # type: ignore[attr-defined]
    return target


def example(strategy: st.SearchStrategy[T], seed: object) -> T:
    """The same seed gives the same example.

    Hypothesis reads its choices from uniform bytes here, so weights hold exactly. Its own search favours simple
    values and near repeats, which suits a test of a hundred examples but not a campaign.
    """
    found: list[T] = []
    token = _REQUEST.set(lambda data: found.append(data.draw(strategy)))
    try:
        for attempt in range(_TRIES_PER_SEED):
            _fuzz_target()(hashlib.shake_128(f"{seed}/{attempt}".encode()).digest(_BYTES_PER_EXAMPLE))
            if found:
                return found[0]
    finally:
        _REQUEST.reset(token)
    raise ValueError(f"the strategy gave no example in {_TRIES_PER_SEED} tries with the seed {seed!r}")


def in_turns(*sources: Iterable[T]) -> Iterator[T]:
    """The first item of each source, then the second of each, and so on."""
    return (item for row in zip_longest(*sources) for item in row if item is not None)
