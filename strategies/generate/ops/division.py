"""The processor traps on the least integer divided by -1, which would kill the process that is drawing a case."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from shapefuzz.strategies.case.syntax import callees_in, has_function
from shapefuzz.strategies.model import Step

_DIVIDES = re.compile("div|mod|remainder|gcd|lcm")


def _holds(operand: Any, number: int) -> bool:
    if type(operand) is torch.Tensor:
        is_integer = not (operand.is_floating_point() or operand.is_complex())
        return is_integer and bool((operand.long() == number).any())
    return type(operand) is int and operand == number


def _may_overflow(dividend: Any, divisor: Any) -> bool:
    return any(_holds(dividend, -(2**bits)) for bits in (31, 63)) and _holds(divisor, -1)


class _RefusingOverflow(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if _DIVIDES.search(getattr(func, "__name__", "")) and len(args) > 1 and _may_overflow(*args[:2]):
            raise OverflowError("the least integer divided by -1")
        return func(*args, **(kwargs or {}))


def refusing_overflow(steps: Sequence[Step]) -> AbstractContextManager[Any]:
    """While the steps run, such a division raises."""
    divides = any(_DIVIDES.search(callee) for step in steps for callee in callees_in(step.code))
    # Under vmap or a trace, data cannot be read.
    return _RefusingOverflow() if divides and not any(has_function(step.code) for step in steps) else nullcontext()
