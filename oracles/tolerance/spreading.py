"""Which elements of an op's results depend on the marked elements of its operands. The op itself is asked."""

import math
import re
from functools import partial, reduce

import torch

from shapefuzz.oracles.tolerance.dispatch import OpCall, plain_tensors

# A NaN reaches all that is computed from it, and the extremes pass whatever drops a NaN or orders the elements.
_STAND_INS = (math.nan, 1e4, -1e4)
# These may crash on a NaN, or treat all three stand-ins alike as out of range.
_NOT_ASKED = re.compile("linalg|lu_|solve|cholesky|geqrf|ormqr|hist|unique|mode$|grid_sampler|fractional|as_strided")
# These take each element from one of their operands. The other pointwise ops combine them all.
_CHOOSING = {"where", "masked_fill", "threshold_backward"}
# Only where an integer is merely moved or summed does one other value show all that depends on it.
_MOVES_OR_SUMS = re.compile(
    r"sum|cat|stack|flip|roll|repeat|gather|take|tri[lu]|where|masked_(fill|scatter)|.*pad.*|.*scatter|put|.*_copy"
    r"|index(_select|_fill|_put)?|_index_put_impl"
)
_DATA = ("self", "other", "tensors", "src", "source", "values")


def _with_stand_in(marked: dict[int, torch.Tensor], number: float, operand: torch.Tensor) -> torch.Tensor:
    if id(operand) not in marked:
        return operand
    is_float = operand.is_floating_point() or operand.is_complex()
    other = number if is_float else torch.full_like(operand, number > 0)
    return torch.where(marked[id(operand)], other, operand)


def _can_be_asked(call: OpCall, marked: dict[int, torch.Tensor]) -> bool:
    shapes_by_data = call.tagged(torch.Tag.dynamic_output_shape) and call.aten != "index"
    if not call.aten or _NOT_ASKED.search(call.aten) or call.is_random or shapes_by_data:
        return False
    integers = {id(t) for t in call.operands if id(t) in marked and not (t.is_floating_point() or t.is_complex())}
    # Another index might be out of bounds, and would not show where the rest could point.
    data = {id(t) for t in plain_tensors([call.arguments.get(name) for name in _DATA])}
    indexing = {id(t) for t in plain_tensors([v for name, v in call.arguments.items() if name not in _DATA])}
    only_moved = _MOVES_OR_SUMS.fullmatch(call.aten) and not call.arguments.get("reduce")
    return not integers or bool(only_moved and integers <= data - indexing)


def reached(call: OpCall, marked: dict[int, torch.Tensor]) -> list[torch.Tensor] | None:
    """The marks of each result, given those of the operands by id, before the op runs. None if it cannot be told."""
    if call.is_pointwise and not (call.aten in _CHOOSING and _can_be_asked(call, marked)):
        return [reduce(torch.maximum, marked.values())] * max(1, len(call.func._schema.returns))
    if not _can_be_asked(call, marked):
        return None
    reasons = {reason for marks in marked.values() for reason in marks.unique().tolist()} - {0}
    found = [_reached_by(call, {key: marks == reason for key, marks in marked.items()}, reason) for reason in reasons]
    return [reduce(torch.maximum, marks) for marks in zip(*found, strict=True)] if all(found) else None


def _reached_by(call: OpCall, marked: dict[int, torch.Tensor], reason: int) -> list[torch.Tensor]:
    """Each reason is followed apart, since less can be said of an uninitialised element than of a random one."""
    runs = [call.results_on(partial(_with_stand_in, marked, number)) for number in _STAND_INS]
    if not all(runs):
        return []
    found = []
    for first, *others in zip(*runs, strict=True):
        changed = reduce(torch.logical_or, ((first != t) & ~(first.isnan() & t.isnan()) for t in others))
        # An index or a count that is computed from floats may stay the same by chance.
        is_told = first.is_floating_point() or first.is_complex() or _MOVES_OR_SUMS.fullmatch(call.aten)
        found.append((changed if is_told else torch.tensor(True)).to(torch.uint8) * reason)
    return found
