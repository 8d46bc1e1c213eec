"""An op's backward against the slopes of its forward. No path can show it wrong, since all of them run it."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from shapefuzz.oracles.compare import eager_side
from shapefuzz.oracles.execute.eager import fresh_inputs
from shapefuzz.oracles.finding import Comparison, Finding, Severity
from shapefuzz.oracles.observation import Observation
from shapefuzz.strategies.case.source import build_program

WRONG_BACKWARD = "backward"
# As shares of the input's size. Half precision needs long steps, and a function that bends sharply short ones.
_STEPS = tuple(0.25**power for power in range(1, 9))
_MOST_ELEMENTS = 12
# A backward may approximate, or work in a lower precision than its inputs have.
_SLACK = 0.02


@dataclass
class _Slopes:
    """To the left and to the right of a point, for one length of step."""

    left: float
    right: float
    noise: float


def _estimate(ladder: list[_Slopes]) -> tuple[float, float]:
    """The slope and how far it may be off, from the two lengths of step that agree best. At a kink none do."""
    estimates = [(0.0, torch.inf)]
    for longer, shorter in pairwise(ladder):
        slopes = (longer.left, longer.right, shorter.left, shorter.right)
        estimates.append(((shorter.left + shorter.right) / 2, 2 * (max(slopes) - min(slopes) + shorter.noise)))
    return min(estimates, key=lambda estimate: estimate[1])


class _Point:
    """The op as a function of one argument, close to the given one: at a tie or a zero, any gradient may be right."""

    def __init__(self, function: Callable[[torch.Tensor], Any], given: torch.Tensor, is_symmetric: bool) -> None:
        self.function, self.is_symmetric = function, is_symmetric
        self.random = torch.Generator().manual_seed(0)
        self.size = float(given.detach().double().abs().mean()) or 1.0
        self.x = self._moved(given.detach(), 0.03 * self.size * torch.rand(given.shape, generator=self.random))
        x = self.x.clone().requires_grad_()
        out = function(x)
        self.differentiable = [at for at, leaf in enumerate(out) if torch.is_tensor(leaf) and leaf.requires_grad]
        self.eps = max(torch.finfo(tensor.dtype).eps for tensor in (x, *(out[at] for at in self.differentiable)))
        terms = self._terms(out)
        self.terms = terms.detach()
        self.gradient = torch.autograd.grad(terms.sum(), x, materialize_grads=True)[0].double()

    def _moved(self, x: torch.Tensor, by: torch.Tensor) -> torch.Tensor:
        moved = x.double() + by
        return ((moved + moved.mT) / 2 if self.is_symmetric else moved).to(x.dtype)

    def _terms(self, out: list[Any]) -> torch.Tensor:
        """The sum of these is what is differentiated."""
        parts = [torch.view_as_real(out[at]) if out[at].is_complex() else out[at] for at in self.differentiable]
        flat = torch.cat([part.flatten().double() for part in parts])
        return flat * torch.arange(len(flat)).cos()

    def _slope(self, direction: torch.Tensor, step: float) -> tuple[float, float]:
        """With the error that rounding the results may put into it."""
        moved = self._moved(self.x, step * direction)
        length = (moved.double() - self.x.double()).sum()
        change = self._terms(self.function(moved)) - self.terms
        noise = self.eps * self.terms[change != 0].norm() + torch.finfo(torch.float32).eps * self.terms.norm()
        return float(change.sum() / length), float(noise / length.abs())

    def _ladder(self, direction: torch.Tensor) -> Iterator[_Slopes]:
        for step in _STEPS:
            with suppress(Exception):  # The step may leave what the kernel takes.
                (left, _), (right, noise) = (self._slope(direction, side * step * self.size) for side in (-1, 1))
                if abs(left + right + noise) < torch.inf:
                    yield _Slopes(left, right, noise)

    def wrong_element(self) -> tuple[int, float, float] | None:
        """Its flat position, its slope and its gradient."""
        largest = float(self.gradient.abs().nan_to_num(0, 0, 0).max())
        slack = (_SLACK + 8 * self.eps) * largest
        wrong, has_slope = None, False
        for position in torch.randperm(self.x.numel(), generator=self.random)[:_MOST_ELEMENTS].tolist():
            direction = torch.zeros(self.x.shape, dtype=torch.float64)
            direction.view(-1)[position] = 1
            direction = (direction + direction.mT) / 2 if self.is_symmetric else direction
            gradient, ladder = float(self.gradient[direction != 0].mean()), []
            for slopes in self._ladder(direction):
                if min(slopes.left, slopes.right) - slack <= gradient <= max(slopes.left, slopes.right) + slack:
                    has_slope |= slopes.left * slopes.right > 0 and abs(slopes.left - slopes.right) < slack
                    break
                ladder.append(slopes)
            else:
                slope, doubt = _estimate(ladder)
                has_slope |= abs(slope) > doubt
                if abs(gradient - slope) > doubt + slack or (math.isnan(gradient) and doubt < math.inf):
                    wrong = wrong or (position, slope, gradient)
        # An op that is flat everywhere, as rounding is, passes on a made-up gradient on purpose.
        return wrong if has_slope else None


def wrong_backward(
    observation: Observation, allows: Callable[[list[Any]], bool], symmetric: frozenset[str]
) -> Iterator[Finding]:
    """`symmetric` names the inputs that stay so: an op such as `cholesky` reads only half of its matrix."""
    call, program = observation.case.inputs, build_program(observation.case)
    if not observation.samples or observation.samples[0].real.failure:
        return
    args = fresh_inputs(call)
    for spec, given in zip(call, args, strict=True):
        if not (torch.is_tensor(given) and given.requires_grad and given.numel()):
            continue

        is_symmetric = spec.name in symmetric

        def function(x: torch.Tensor, given: torch.Tensor = given, is_symmetric: bool = is_symmetric) -> list[Any]:
            x = torch.view_as_complex(x.contiguous()) if given.is_complex() else x
            x = (x + x.mH) / 2 if given.is_complex() and is_symmetric else x
            moved = [x if arg is given else arg.detach() if torch.is_tensor(arg) else arg for arg in args]
            if not allows(moved):
                raise ValueError("`where` rules this input out")
            torch.default_generator.manual_seed(0)
            return tree_leaves(program(*(arg.clone() if torch.is_tensor(arg) else arg for arg in moved)))

        try:
            real = torch.view_as_real(given.resolve_conj()) if given.is_complex() else given
            point = _Point(function, real, is_symmetric and not given.is_complex())
        except Exception:  # The op has no backward, or does not take the point.
            continue
        if wrong := point.wrong_element():
            position, slope, gradient = wrong
            position //= real.numel() // given.numel()
            detail = f"The backward's gradient for element {position} of {spec.name} is not the slope of the forward."
            comparison = Comparison(f"{slope:.4g}", eager_side(observation.samples[0]))
            yield Finding(
                "values", observation.variant.name, Severity.WRONG, WRONG_BACKWARD, "v0",
                f"{slope:.4g}", f"{gradient:.4g}", comparison, detail=detail,
            )  # fmt: skip
