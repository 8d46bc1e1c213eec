"""Weighted draws. They use integers only, so a Hypothesis-driven Random shrinks to the first choice."""

from collections.abc import Mapping
from random import Random
from typing import TypeVar

T = TypeVar("T")


def chance(rng: Random, percent: int) -> bool:
    return rng.randrange(100) >= 100 - percent


def weighted(rng: Random, weights: Mapping[T, int]) -> T:
    ticket = rng.randrange(sum(weights.values()))
    for choice, weight in weights.items():
        ticket -= weight
        if ticket < 0:
            return choice
    raise AssertionError("the ticket is below the total weight")
