"""The processor traps on the least integer divided by -1, which would kill the process that is drawing a case."""

import re
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from shapefuzz.strategies.case.syntax import callees_in, has_function

_DIVIDES = re.compile("div|fmod|remainder|gcd|lcm")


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


def refusing_overflow(code: str) -> AbstractContextManager[Any]:
    """While `code` runs, such a division raises."""
    # Under vmap or a trace, data cannot be read.
    divides = any(map(_DIVIDES.search, callees_in(code)))
    return _RefusingOverflow() if divides and not has_function(code) else nullcontext()
