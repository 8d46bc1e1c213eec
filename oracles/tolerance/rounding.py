"""Moves results by as much as another order of operations could, to see how far that carries."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, reduce
from itertools import product
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from shapefuzz.oracles.tolerance.dispatch import OnPlainTensors, OpCall, storage_key

# Sums and products of small whole numbers and their sixteenths are exact in any order.
_EXACT_ON_SMALL_SIXTEENTHS = {
    "add", "sub", "rsub", "mul", "neg", "abs", "sum", "nansum", "cumsum", "prod", "mm", "bmm", "mv", "dot", "addmm",
    "baddbmm", "addcmul", "index_add", "scatter_add", "trace", "arange", "_to_copy", "copy", "remainder", "fmod",
}  # fmt: skip
# Whatever their operands, the results of these are whole numbers, constants or the operands' own values.
_NEVER_ROUNDED = re.compile(
    r"floor|ceil|trunc|round|sign|sgn|eye|(new_)?(zeros?|ones|full)(_like)?|fill|nan_to_num|clone|neg|copysign|relu"
    r"|(threshold|hardtanh|hardshrink)(_backward)?|where|masked_fill|clamp.*|f?(max|min)(imum)?|heaviside|nextafter"
    r"|embedding|index(_select)?|gather|cat|stack"
)
# These can give back an operand's value, and then still have rounded: it, or the position that it is taken from.
_DIVIDING = {"div", "mean", "reciprocal", "lerp", "grid_sampler_2d", "grid_sampler_3d"}
# However small a result of these is, its error is in proportion to it.
_ERROR_IS_RELATIVE = {
    "mul", "div", "reciprocal", "sqrt", "rsqrt", "exp", "exp2", "pow", "sigmoid", "silu", "_softmax", "_to_copy",
    "copy",
}  # fmt: skip
# The result of these is what remains of terms as large as their operands, or for the second kind as the first one.
_ADDING = re.compile("r?sub|add|lerp")
_ADDING_TO_THE_FIRST = re.compile("addc(mul|div)|.*_backward(_data)?")
# However small their operands, kernels may compute these from terms near 1, as in exp(x) - 1 or log(1 + x).
_FROM_TERMS_NEAR_ONE = re.compile(
    "expm1|erf|c?elu|a(sin|tan)h|_log_softmax|log(sum|cumsum|add)exp2?|binary_cross_entropy.*|soft_margin_loss"
)
# These pointwise ops sum a series or a recurrence in their first operand. The others are degrees and the like.
_SERIES = "special_"
_INTERPOLATING = re.compile("_?upsample_(bi|tri)?(linear|cubic)")
# A bicubic weight is at most 1, but is what remains of terms as large as this.
_BICUBIC, _LARGEST_CUBIC_TERM = 2, 15
_SQUARE_OVERFLOWS = torch.finfo(torch.float32).max ** 0.5


def _is_inexact_type(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _numbers(value: Any) -> torch.Tensor:
    """As one row of doubles. A complex number gives two."""
    tensor = torch.as_tensor(value, dtype=torch.complex128 if isinstance(value, complex) else None)
    tensor = torch.tensor(value, dtype=torch.float64) if isinstance(value, float) else tensor
    return (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor).double().flatten()


def _given(call: OpCall, operands: list[torch.Tensor]) -> torch.Tensor:
    scalars = [leaf for leaf in tree_leaves((call.args, call.kwargs)) if isinstance(leaf, int | float | complex)]
    return torch.cat([torch.zeros(1), *map(_numbers, (*operands, *scalars))]).abs()


def _is_among(result: torch.Tensor, given: torch.Tensor) -> bool:
    numbers = _numbers(result).abs()
    numbers = numbers[numbers > 0]
    # A look at a few nearly always saves sorting them all.
    few = numbers[:: len(numbers) // 3 + 1]
    return all(bool((given == number).any()) for number in few) and bool(torch.isin(numbers, given).all())


def _may_be_rounded(call: OpCall, given: Callable[[], torch.Tensor], result: torch.Tensor) -> bool:
    """False if it is exact on these operands. Whether an op only moves data is asked apart."""
    if call.aten in ("abs", "_to_copy", "copy") and _is_among(result, given()):
        return False
    if call.aten not in _EXACT_ON_SMALL_SIXTEENTHS:
        return True
    numbers = _numbers(result)
    if (numbers[:16] * 16).frac().nan_to_num(0).any():
        return True
    finite = torch.cat([numbers, given()]).nan_to_num(0, 0, 0)
    largest_exact = (1 if not finite.frac().any() else 1 / 16) / torch.finfo(result.dtype).eps
    return bool((finite * 16).frac().any() or (finite.abs() > largest_exact).any())


def _slopes(call: OpCall, result: torch.Tensor) -> torch.Tensor:
    """For each element of an interpolation, how much it changes if the image moves by one pixel."""
    image, slopes = call.args[0], torch.zeros(())
    for dim, shift in product(range(2, image.dim()), (1, -1)):
        for other in replace(call, args=(image.roll(shift, dim), *call.args[1:])).results_on(lambda t: t)[:1]:
            slopes = slopes.maximum((other - result).abs().nan_to_num(0, 0, 0))
    return slopes


def _terms(call: OpCall, result: torch.Tensor, operands: list[torch.Tensor]) -> torch.Tensor | float:
    """For each element, the size of the terms that it may be computed from. Their errors stay when they cancel."""
    if call.aten in _ERROR_IS_RELATIVE or not result.numel():
        return 0.0
    if _FROM_TERMS_NEAR_ONE.fullmatch(call.aten):
        return 1.0
    if call.aten.startswith("_fft"):  # Each result is a sum over all the elements, whose terms also make the largest.
        return result.abs().nan_to_num(0, 0, 0).max()
    if call.aten == "soft_margin_loss_backward":  # It may be computed as gradient * target * (sigmoid - 1).
        return (operands[0] * operands[-1]).abs().nan_to_num(0, 0, 0)
    needed = operands if call.is_pointwise else operands[:1]
    sizes = [operand.to(result.dtype).abs().nan_to_num(0, 0, 0) for operand in needed]
    of_first = sizes[0] if sizes and _ADDING_TO_THE_FIRST.fullmatch(call.aten) else None
    if not call.is_pointwise:
        typical = result.abs().nan_to_num(torch.nan, torch.nan).nanmedian().nan_to_num(0)  # Of the finite ones.
        if _INTERPOLATING.match(call.aten) and result.dtype.itemsize > 2:
            # Positions are rounded too. For half precision they are float32.
            return max(operands[0].shape[2:]) * typical.maximum(_slopes(call, result))
        return typical + of_first if of_first is not None and of_first.shape in (result.shape, ()) else typical
    largest = reduce(torch.maximum, sizes, torch.zeros(()))
    return of_first if of_first is not None else largest if _ADDING.fullmatch(call.aten) else largest.clamp(max=1)


def _accumulated_errors(call: OpCall, result: torch.Tensor, results: list[torch.Tensor]) -> float:
    """How many rounding errors a long sum gathers. Half precision is summed in float32, whose errors are smaller."""
    if call.is_elementwise:
        return 1.0
    # A norm's main result is as large as its input, but rests on its statistics. Its backward has those as operands.
    summed = [*results, *call.operands * ("_backward" in call.aten)] if "_norm" in call.aten else [result]
    sums = min((tensor.numel() for tensor in summed if tensor.numel()), default=1)
    terms = max((operand.numel() for operand in call.operands), default=0) / sums
    eps = torch.finfo(result.dtype).eps
    accumulator_eps = min(eps, torch.finfo(torch.float32).eps)
    return max(1.0, math.sqrt(terms) * accumulator_eps / eps)


def _rounded_at(call: OpCall, operand: torch.Tensor) -> torch.Tensor:
    """For each element of an operand, the size of the numbers that the kernel makes of it."""
    sizes = operand.abs()
    if operand is call.arguments.get("grid"):  # It runs from -1, so 1 is added to it.
        return sizes + 1
    is_bicubic = "bicubic" in call.aten or call.arguments.get("interpolation_mode") == _BICUBIC
    return sizes * _LARGEST_CUBIC_TERM if is_bicubic else sizes


def _may_overflow_midway(call: OpCall, out: torch.Tensor) -> torch.Tensor:
    """For each product of finite factors, whether those above 1 would overflow if they were multiplied first."""
    factors = call.args[0].abs().clamp(min=1).nan_to_num(torch.nan, torch.nan)
    largest: torch.Tensor = call.func(factors, *call.args[1:], **call.kwargs)
    return ~out.isinf() & largest.isinf()


def _overflowing_sums(call: OpCall) -> list[torch.Tensor]:
    """For each result, the elements whose terms would overflow if those of one sign were added up first."""
    inexact = [operand for operand in call.operands if _is_inexact_type(operand) and operand.numel()]
    if call.is_elementwise or all(
        operand.abs().nan_to_num_(0, 0, 0).max().item() < _SQUARE_OVERFLOWS for operand in inexact
    ):
        return []
    sizes = call.results_on(lambda t: t.abs().nan_to_num(0, 0, 0).to(t.dtype) if _is_inexact_type(t) else t)
    return [~result.isfinite() for result in sizes]


class Rounding(OnPlainTensors):
    """`direction` is 1 or -1 to move every element that way; any other number seeds a sign for each."""

    def __init__(self, direction: int) -> None:
        super().__init__()
        self.direction, self.generator = direction, torch.Generator().manual_seed(abs(direction))

    def _step(self, tensor: torch.Tensor, sizes: torch.Tensor) -> torch.Tensor:
        signs: Any = self.direction
        if abs(self.direction) > 1:
            signs = torch.randint(2, tensor.shape, generator=self.generator, dtype=torch.int8) * 2 - 1
        limits, sizes = torch.finfo(tensor.dtype), sizes.nan_to_num(0, 0, 0)
        # Below the normal numbers, the steps between neighbours get no smaller.
        step = torch.where(sizes > 0, sizes.clamp(min=limits.tiny), 0) * limits.eps * signs
        return torch.as_tensor(step * (1 + 1j) if tensor.is_complex() else step, dtype=tensor.dtype)

    def _moved(self, call: OpCall, operand: torch.Tensor) -> torch.Tensor:
        if call.aten.startswith(_SERIES) and operand is call.args[0] and not _is_inexact_type(operand):
            operand = operand.float()  # As the kernel does.
        elif not _is_inexact_type(operand) or (call.is_pointwise and operand is not call.args[0]):
            return operand
        # A margin is a sum of two scores. If that is exact, it lies on one side of the hinge.
        if "margin_loss_backward" in call.aten and not (operand * 16).frac().any():
            return operand
        moved = operand + self._step(operand, _rounded_at(call, operand))
        # One run keeps the largest numbers finite, as a kernel does that computes them in a wider type.
        return moved.where(moved.isfinite(), operand) if self.direction == -1 else moved

    def handle(self, call: OpCall) -> Any:
        never_rounded = _NEVER_ROUNDED.fullmatch(call.aten) and "decimals" not in call.arguments
        if call.is_view or "empty" in call.aten or never_rounded:
            return call.run()
        if _INTERPOLATING.match(call.aten) and call.args[0].dtype == torch.uint8:
            exact = call.run()  # Kernels do this in fixed point or in floats, and round to a whole number.
            return exact.copy_((exact + (1 if self.direction % 2 else -1) * torch.ones(())).clamp(0, 255))
        operands = [operand.clone() for operand in call.operands] if call.written else call.operands
        given = cache(lambda: _given(call, operands))  # Seldom needed, and costly for a model's weights.
        # A sum that cancels keeps the error of its terms, which moving the operands brings out.
        has_terms = not call.is_pointwise or call.aten.startswith(_SERIES)
        moved = {id(operand): self._moved(call, operand) for operand in call.operands} if has_terms else {}
        moved_given = cache(lambda: _given(call, list(moved.values())))
        others = call.results_on(lambda t: moved[id(t)].clone() if id(t) in moved else t) if moved else []
        overflowing = _overflowing_sums(call)
        out = call.run()
        results = call.results(out)
        others = others if [t.shape for t in others] == [t.shape for t in results] else results
        unwritten = {storage_key(t) for t in call.operands} - {storage_key(t) for t in call.written}
        computes = call.aten in _DIVIDING | _EXACT_ON_SMALL_SIXTEENTHS or "_backward" in call.aten
        may_move_data = has_terms and not computes
        for result, other in zip(results, others, strict=True):
            if not _is_inexact_type(result) or storage_key(result) in unwritten or 0 in result.stride():
                continue
            if may_move_data and _is_among(result, given()) and _is_among(other, moved_given()):
                continue
            if _may_be_rounded(call, given, result):
                sizes = result.abs().nan_to_num(0, 0, 0) + _terms(call, result, operands)
                step = self._step(result, sizes * _accumulated_errors(call, result, results))
                if result.dtype == torch.float16:  # Kept in float32, it might not have overflowed.
                    overflowed = result.isinf() & bool(given().isfinite().all())
                    other, step = torch.where(overflowed, result.nan_to_num(), other), step.masked_fill(overflowed, 0)
                result.copy_(other + step)
        for result, where in zip(results, overflowing, strict=False):
            if _is_inexact_type(result) and result.shape == where.shape and where.any():
                result.copy_(torch.where(where, torch.where(result.isnan(), 0, torch.nan), result))
        is_float_product = call.aten == "prod" and out.is_floating_point() and call.args[0].is_floating_point()
        if is_float_product and not call.written:
            out.copy_(torch.where(_may_overflow_midway(call, out), torch.where(out.isnan(), 0, torch.nan), out))
        return out
