"""Moves results by as much as another order of operations could, to see how far that carries."""

import math
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from shapefuzz.oracles.tolerance.dispatch import OnPlainTensors, OpCall, plain_tensors, storage_key

# Sums and products of small whole numbers and their sixteenths are exact in any order.
_EXACT_ON_SMALL_SIXTEENTHS = {
    "add", "sub", "rsub", "mul", "neg", "abs", "sum", "nansum", "cumsum", "prod", "mm", "bmm", "mv", "dot", "addmm",
    "baddbmm", "addcmul", "index_add", "scatter_add", "trace", "arange", "_to_copy", "copy", "remainder", "fmod",
}  # fmt: skip
# Whatever their operands, the results of these are whole numbers, constants or the operands' own values.
_NEVER_ROUNDED = {
    "floor",
    "ceil",
    "trunc",
    "round",
    "sign",
    "sgn",
    "eye",
    "zero",
    "zeros",
    "ones",
    "new_zeros",
    "new_ones",
    "zeros_like",
    "ones_like",
    "nan_to_num",
}
# These can give back an operand's value by chance, and then still have rounded.
_DIVIDING = {"div", "mean", "reciprocal", "lerp"}
# However small a result of these is, its error is in proportion to it.
_ERROR_IS_RELATIVE = {"mul", "div", "reciprocal", "sqrt", "rsqrt", "exp", "exp2", "_to_copy", "copy"}
# These pointwise ops sum a series or a recurrence in their first operand. The others are degrees and the like.
_SERIES = "special_"
# A bicubic weight is at most 1, but is what remains of terms as large as this.
_BICUBIC, _LARGEST_CUBIC_TERM = 2, 15


def _is_inexact_type(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _numbers(value: Any) -> torch.Tensor:
    """As one row of doubles. A complex number gives two."""
    tensor = torch.as_tensor(value, dtype=torch.complex128 if isinstance(value, complex) else None)
    tensor = torch.tensor(value, dtype=torch.float64) if isinstance(value, float) else tensor
    return (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor).double().flatten()


def _may_be_rounded(call: OpCall, given: torch.Tensor, result: torch.Tensor) -> bool:
    if not _is_inexact_type(result) or (call.name in _NEVER_ROUNDED and "decimals" not in call.arguments):
        return False
    numbers = _numbers(result)
    only_moves_data = bool(torch.isin(numbers[~numbers.isnan() & (numbers != 0)].abs(), given.abs()).all())
    if call.name not in _EXACT_ON_SMALL_SIXTEENTHS:
        return call.name in _DIVIDING or not only_moves_data
    if only_moves_data and call.name in ("neg", "abs", "_to_copy", "copy"):
        return False
    finite = torch.cat([numbers, given]).nan_to_num(0, 0, 0)
    largest_exact = (1 if not finite.frac().any() else 1 / 16) / torch.finfo(result.dtype).eps
    return bool((finite * 16).frac().any() or (finite.abs() > largest_exact).any())


def _accumulated_errors(call: OpCall, result: torch.Tensor, results: list[torch.Tensor]) -> float:
    """How many rounding errors a long sum gathers. Half precision is summed in float32, whose errors are smaller."""
    # A norm's main result is as large as its input, but rests on its statistics, which are results too.
    summed = results if "_norm" in call.name else [result]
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
    is_bicubic = "bicubic" in call.name or call.arguments.get("interpolation_mode") == _BICUBIC
    return sizes * _LARGEST_CUBIC_TERM if is_bicubic else sizes


def _may_overflow_midway(call: OpCall, product: torch.Tensor) -> torch.Tensor:
    """For each finite product, whether its factors above 1 would overflow if they were multiplied first."""
    factors = call.args[0].abs().clamp(min=1)
    largest: torch.Tensor = call.func(factors, *call.args[1:], **call.kwargs)
    return product.isfinite() & largest.isinf()


class Rounding(OnPlainTensors):
    """`direction` is 1 or -1 to move every element that way; any other number seeds a sign for each."""

    def __init__(self, direction: int) -> None:
        super().__init__()
        self.direction, self.generator = direction, torch.Generator().manual_seed(abs(direction))

    def _step(self, tensor: torch.Tensor, sizes: torch.Tensor) -> torch.Tensor:
        signs: Any = self.direction
        if abs(self.direction) > 1:
            signs = torch.randint(2, tensor.shape, generator=self.generator, dtype=torch.int8) * 2 - 1
        step = sizes.nan_to_num(0, 0, 0) * torch.finfo(tensor.dtype).eps * signs
        return torch.as_tensor(step * (1 + 1j) if tensor.is_complex() else step, dtype=tensor.dtype)

    def _moved(self, call: OpCall, operand: torch.Tensor) -> torch.Tensor:
        if not (plain_tensors(operand) and _is_inexact_type(operand)):
            return operand
        return operand + self._step(operand, _rounded_at(call, operand))

    def handle(self, call: OpCall) -> Any:
        if call.is_view or "empty" in call.name:
            return call.run()
        scalars = [leaf for leaf in tree_leaves((call.args, call.kwargs)) if isinstance(leaf, int | float | complex)]
        given = torch.cat([torch.zeros(1), *map(_numbers, (*call.operands, *scalars))])
        out = call.run()
        unwritten = {storage_key(t) for t in call.operands} - {storage_key(t) for t in call.written}
        results = plain_tensors(out)
        rounded = [
            t
            for t in results
            if storage_key(t) not in unwritten and 0 not in t.stride() and _may_be_rounded(call, given, t)
        ]
        # A sum that cancels keeps the error of its terms, which moving the operands brings out.
        has_terms = not call.is_pointwise or call.name.startswith(_SERIES)
        others = self._on_moved_operands(call, results) if has_terms and rounded and not call.written else results
        for result, other in zip(results, others, strict=True):
            if any(result is tensor for tensor in rounded):
                sizes = result.abs().nan_to_num(0, 0, 0)
                # Functions are often computed from terms near 1, and other ops from terms of a typical size.
                floor = 1 if call.is_pointwise or not result.numel() else sizes.median().clamp(min=1)
                sizes = sizes if call.name in _ERROR_IS_RELATIVE else sizes + floor
                step = self._step(result, sizes * _accumulated_errors(call, result, results))
                if result.dtype == torch.float16:  # Kept in float32, it might not have overflowed.
                    overflowed = result.isinf() & bool(given.isfinite().all())
                    other = torch.where(overflowed, result.nan_to_num(), other)
                result.copy_(other + step)
        is_float_product = call.name == "prod" and out.is_floating_point() and call.args[0].is_floating_point()
        if is_float_product and not call.written:
            out.masked_fill_(_may_overflow_midway(call, out), torch.nan)
        return out

    def _on_moved_operands(self, call: OpCall, results: list[torch.Tensor]) -> list[torch.Tensor]:
        args, kwargs = tree_map_only(torch.Tensor, partial(self._moved, call), (call.args, call.kwargs))
        args = (args[0], *call.args[1:]) if call.is_pointwise else args
        others = plain_tensors(call.func(*args, **kwargs))
        return others if [t.shape for t in others] == [t.shape for t in results] else results
