"""A step function with its own state, and one step of it held against another's."""

import random
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import cache
from typing import Any

import numpy
import torch

from shapefuzz.checks.model.comparing import Agreement, Difference, Tolerances, difference_in, recorded, shown
from shapefuzz.checks.model.reach import Reach
from shapefuzz.checks.model.stance import rounded_steps, stance
from shapefuzz.checks.model.state import Snapshot
from shapefuzz.checks.model.subject import Function, Mode
from shapefuzz.checks.model.trees import leaves, tensors
from shapefuzz.checks.usage import copied, require_callable
from shapefuzz.oracles.tolerance.elements import Tolerance, distance

Values = dict[str, Any]
# Of a tensor's largest element, in units of its precision. Below this, a difference is not worth running eager again.
_ROUNDING_ERRORS = 32
# An element such as a mask's -1e9 counts as at most so many times the median of those that differ.
_MOST_MEDIANS = 64


def _seed(number: int) -> None:
    torch.default_generator.manual_seed(number)
    random.seed(number)
    numpy.random.seed(number)


class Loop:
    """`step` is what `make` gave, and `function` what is called: the same, or that compiled."""

    def __init__(self, make: Callable[[], Function], calls: Sequence[Sequence[Any]]) -> None:
        _seed(0)
        self.step = self.function = make()
        require_callable("what make() returns", self.step)
        # In one copy, so that a cache which is passed to every step is still one.
        self.calls, self.done = copied(list(map(tuple, calls))), 0

    def state(self) -> dict[str, torch.Tensor]:
        """The tensors themselves: parameters, gradients, buffers, an optimizer's moments and caches."""
        return {at: held for at, held in Reach({"step": self.step}).holders.items() if torch.is_tensor(held)}

    def name_of(self, address: str) -> str:
        """With the step's variables by their names, and a parameter by its module's way to it, not its optimizer's."""
        reached = Reach({"step": self.step}).values
        outermost = next(({at: value} for at, value in reached.items() if isinstance(value, torch.nn.Module)), {})
        in_module = {id(value): at for at, value in Reach(outermost).values.items() if torch.is_tensor(value)}
        for at, value in reached.items():
            address = address.replace(at, in_module.get(id(value), at))
        function, at = self.step, "step"
        while hasattr(function, "__wrapped__"):
            function, at = function.__wrapped__, f"{at}.__wrapped__"
        for place, name in enumerate(function.__code__.co_freevars if hasattr(function, "__code__") else ()):
            address = address.replace(f"{at}.__closure__[{place}].cell_contents", name)
        return address.replace("step.__self__", "self")

    def run(self, number: int, mode: Mode | None = None) -> Values:
        args = self.calls[number]
        _seed(number)
        with mode or nullcontext():
            out = self.function(*args)
        return recorded(dict(leaves(out, "out")) | tensors(args, "args")) | self.state()

    def advance(self, in_eager: bool) -> Values:
        self.done += 1
        with stance("force_eager") if in_eager else nullcontext():
            return self.run(self.done - 1)


def _is_near(expected: Any, actual: Any) -> bool:
    if not (torch.is_tensor(expected) and torch.is_tensor(actual)) or expected.dtype != actual.dtype:
        return False
    if expected.equal(actual):
        return True
    if expected.shape != actual.shape or expected.dtype not in (torch.float32, torch.float64):
        return False
    gaps, sizes = distance(expected.detach(), actual.detach()), expected.detach().abs().nan_to_num(0, 0, 0)
    largest = sizes.max().minimum(_MOST_MEDIANS * sizes[gaps > 0].median()).nan_to_num(0)
    return bool((gaps <= _ROUNDING_ERRORS * torch.finfo(expected.dtype).eps * sizes.maximum(largest)).all())


class Reference:
    """A further eager loop, which stays a step behind and can run that step again to see how it may round."""

    def __init__(self, new_loop: Callable[[], Loop], tolerances: Tolerances | None) -> None:
        self._loop, self.tolerances = cache(new_loop), tolerances

    def _before(self, number: int) -> Snapshot:
        while (loop := self._loop()).done < number:
            loop.advance(in_eager=True)
        return Snapshot({"step": loop.step, "args": loop.calls[number]})

    def compare(self, number: int, real: Values, got: Values) -> Difference | Agreement:
        """The results come first, and then the state."""
        before = cache(lambda: self._before(number))

        def rerun(mode: Mode) -> dict[str, torch.Tensor]:
            snapshot = before()
            try:
                with stance("force_eager"), rounded_steps():
                    values = self._loop().run(number, mode)
                return {at: x.detach().clone() for at, x in values.items() if at in unequal and torch.is_tensor(x)}
            except Exception:  # Not every op runs under a dispatch mode. The tolerance says so.
                return {}
            finally:
                snapshot.restore(thoroughly=True)

        unequal = {at: value for at, value in real.items() if at in got and not _is_near(value, got[at])}
        expected = {at: value.detach() for at, value in unequal.items() if torch.is_tensor(value)}
        tolerance, agreement = Tolerance(expected, rerun, dict), Agreement()
        if missing := _missing(real, got):
            return missing
        for at, value in (unequal | expected).items():
            actual = got[at].detach() if torch.is_tensor(got[at]) else got[at]
            if difference := difference_in(at, value, actual, tolerance, agreement, self.tolerances):
                return difference
        return agreement


def _missing(real: Values, got: Values) -> Difference | None:
    """Other state that only one side keeps is a cache, and no gradient is as good as zeros."""
    for at in (at for at in real | got if (at in real) != (at in got)):
        value = (real | got)[at]
        if at.removeprefix("torch.tensor(").startswith("out") or (at.endswith(".grad") and value.any()):
            expected, actual = (shown(side[at]) if at in side else "nothing" for side in (real, got))
            return Difference("structure", at, expected, actual)
    return None


def adopt_state(state: Mapping[str, torch.Tensor], eager_state: Values) -> None:
    """Each step then starts from eager's own numbers, so that rounding cannot grow from one to the next."""
    for at, tensor in state.items():
        other = eager_state.get(at)
        if other is not None and other.shape == tensor.shape and not other.equal(tensor):
            with suppress(RuntimeError):  # An expanded tensor follows its base.
                tensor.data.copy_(other.detach())
