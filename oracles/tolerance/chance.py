"""What can be said of random results, from runs of eager with other seeds."""

from collections.abc import Iterable
from typing import Any

import torch

from shapefuzz.oracles.tolerance.dispatch import OnPlainTensors, OpCall
from shapefuzz.oracles.tolerance.ties import is_unordered

# How far beyond the extremes of all runs a value may lie, in units of how much those extremes vary between runs.
_TAIL = 16
# And by this part of their size, for rounding and for another way to draw.
_SLACK = 1 / 16


class Reseeded(OnPlainTensors):
    """Draws from another seed, and shuffles the results that have no order."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed, self.has_seeded = seed, False

    def handle(self, call: OpCall) -> Any:
        if not self.has_seeded:  # Only now, since the caller seeds too.
            torch.default_generator.manual_seed(self.seed)
            self.has_seeded = True
        out = call.run()
        if is_unordered(call):
            order = torch.rand(out[0].shape).argsort(call.arguments["dim"])
            for result in out:
                result.copy_(result.gather(call.arguments["dim"], order))
        return out


def implausible(values: torch.Tensor, runs: Iterable[torch.Tensor]) -> torch.Tensor:
    """The values that are NaN, infinite or far out where no run has such a one. It takes no more runs than it needs."""
    left, extremes = torch.ones(values.shape, dtype=torch.bool), []
    for run in runs:
        if not run.isfinite().all():
            left &= values.isfinite()
        if (finite := run[run.isfinite()]).numel():
            extremes.append(torch.stack([-finite.min(), finite.max()]))
            seen = torch.stack(extremes)
            furthest, usual = seen.amax(0), seen.median(0).values
            below, above = furthest + _TAIL * (furthest - usual) + _SLACK * furthest.abs().max()
            left &= ~(values.isfinite() & (-below <= values) & (values <= above))
        if not left.any():
            break
    return left if extremes else left & ~values.isfinite()
