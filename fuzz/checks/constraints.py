"""The limits that a user puts on the inputs to try."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from shapefuzz.checks.usage import require_callable
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.model import Input


def _listed(given: object) -> list[Any] | None:
    if given is None:
        return None
    return list(given) if isinstance(given, Iterable) else [given]


@dataclass(frozen=True)
class Constraints:
    """What the example has is always allowed; these bound the changes to it.

    `multiple_of` maps a dim to a divisor of its size; the key None stands for every dim.
    """

    ranks: frozenset[int] | None = None
    dtypes: frozenset[str] | None = None
    multiple_of: tuple[tuple[int | None, int], ...] = ()
    where: Callable[..., object] | None = None

    @classmethod
    def of(
        cls,
        ranks: Iterable[int] | int | None,
        dtypes: Iterable[torch.dtype] | torch.dtype | None,
        multiple_of: int | Mapping[int, int] | None,
        where: Callable[..., object] | None,
    ) -> "Constraints":
        rank_list, dtype_list = _listed(ranks), _listed(dtypes)
        divisors = (
            tuple(multiple_of.items())
            if isinstance(multiple_of, Mapping)
            else ((None, 1 if multiple_of is None else multiple_of),)
        )
        if not all(isinstance(rank, int) and rank >= 0 for rank in rank_list or ()):
            raise UsageError(f"ranks must be ints from 0 up, as in ranks=[1, 2], not {ranks!r}")
        if not all(isinstance(dtype, torch.dtype) for dtype in dtype_list or ()):
            raise UsageError(f"dtypes must be torch dtypes, as in dtypes=[torch.float32], not {dtypes!r}")
        if not all(isinstance(divisor, int) and divisor > 0 for _, divisor in divisors):
            raise UsageError(f"multiple_of must be positive, as in 8 or {{-1: 8}}, not {multiple_of!r}")
        if not all(dim is None or isinstance(dim, int) for dim, _ in divisors):
            raise UsageError(f"the keys of multiple_of must be dims, as in {{-1: 8}}, not {multiple_of!r}")
        if where is not None:
            require_callable("where", where)
        names = None if dtype_list is None else frozenset(str(dtype).removeprefix("torch.") for dtype in dtype_list)
        return cls(None if rank_list is None else frozenset(rank_list), names, divisors, where)

    @property
    def step(self) -> int:
        return max((divisor for _, divisor in self.multiple_of), default=1)

    def require_taken(self, *args: Any, **kwargs: Any) -> None:
        """Of the example's arguments."""
        try:
            if self.where:
                self.where(*args, **kwargs)
        except Exception as error:
            raise UsageError(f"`where` raises at the example: {type(error).__name__}: {error}") from error

    def holds_for(self, *args: Any, **kwargs: Any) -> bool:
        """`where` may raise for an input that is unlike the example, as by reading a dim that it lacks."""
        try:
            return self.where is None or bool(self.where(*args, **kwargs))
        except Exception:
            return False

    def allow(self, spec: Input, example: Input) -> bool:
        rank = len(spec.sizes)
        sized = all(
            size % divisor == 0 or (rank == len(example.sizes) and size == example.sizes[dim])
            for which, divisor in self.multiple_of
            for dim, size in enumerate(spec.sizes)
            if which in (None, dim, dim - rank)
        )
        ranked = self.ranks is None or rank in {*self.ranks, len(example.sizes)}
        return sized and ranked and (self.dtypes is None or spec.dtype in {*self.dtypes, example.dtype})
