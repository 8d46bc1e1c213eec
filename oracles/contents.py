"""What a case contains, as far as that can excuse an error. Some of it is learnt by watching eager run."""

from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from functools import cached_property
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from shapefuzz.strategies.case.source import EXTERNALS, build_inputs, build_program
from shapefuzz.strategies.case.syntax import is_arithmetic, mutates, names_in, operators_in
from shapefuzz.strategies.model import Arguments, Case, tensors_of


class Has(Enum):
    ANY_OP = "any op: the error itself names the one that is at fault"
    USER_CODE = "a call of code from outside torch, which could do anything"
    DATA = "a size or a number that is read from a tensor's data, or a dim marked as unbacked"
    TENSOR_ARGUMENT = "an op with a second tensor, which may stand for a number, an index or a mask"
    FAILING_INDEX = "an op that raises in eager, and that is given a second tensor, of integers or bools"
    SUBCLASS = "a tensor subclass"
    UNBACKED_WRAPPER = "a wrapper subclass other than DTensor, with a dim marked as unbacked"
    DTENSOR_INDEX = "a DTensor, and an op that is given a tensor of integers"
    WRITE = "a write to a tensor"
    FUNCTION = "a function that is given to an op such as vmap or cond"
    KEPT_GRAPH = "a backward pass inside the program that keeps its graph"
    NOT_FINITE = "an op that is given NaN or inf"
    ARITHMETIC = "arithmetic on sizes"
    SYMBOLIC_SIZE = "a size or an int that is declared dynamic"


class _Recording(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: list[tuple[Any, list[torch.Tensor]]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.calls.append((func, [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]))
        return func(*args, **(kwargs or {}))


class Contents:
    """`Has.X in contents` asks whether the case, at this call, has it."""

    def __init__(self, case: Case, call: Arguments) -> None:
        self.case, self.call = case, call
        self.code = "\n".join(step.code for step in case.steps)

    @cached_property
    def _calls(self) -> list[tuple[Any, list[torch.Tensor]]]:
        recording = _Recording()
        with suppress(Exception):  # The calls up to eager's error are just what is wanted.
            args = build_inputs(self.call)
            with recording:
                build_program(self.case)(*args)
        return recording.calls

    def _reads_data(self) -> bool:
        if any("unbacked" in spec.dims for spec in tensors_of(self.call)) or ".tolist()" in self.code:
            return True
        # This op reads its tensor of indices in C++, where no dispatch mode sees it.
        if "tensor_split(" in self.code and any(spec.dtype == "int64" for spec in tensors_of(self.call)):
            return True
        tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        return self._has_jagged() or any(tags & set(getattr(func, "tags", ())) for func, _ in self._calls)

    def _has_jagged(self) -> bool:
        return "jagged" in self.case.families or "torch.nested." in self.code

    def _marks_a_wrapper_as_unbacked(self) -> bool:
        marked = (spec for spec in tensors_of(self.call) if "unbacked" in spec.dims)
        return any(spec.wrappers and spec.wrappers[-1].family != "dtensor" for spec in marked)

    def _has_index(self) -> bool:
        return any(tensor.dtype in (torch.int32, torch.int64) for _, tensors in self._calls for tensor in tensors)

    def _has_non_finite_operand(self) -> bool:
        operands = (tensor for _, tensors in self._calls for tensor in tensors)
        return any(type(tensor) is torch.Tensor and not tensor.isfinite().all() for tensor in operands)

    def _may_read_an_argument(self) -> bool:
        """A pointwise op reads no data to learn its result's size, but may take a 0-d tensor as a number."""
        return any(
            torch.Tag.pointwise not in getattr(func, "tags", ()) or any(tensor.dim() == 0 for tensor in tensors)
            for func, tensors in self._calls
            if len(tensors) > 1
        )

    def _last_op_takes_integers(self) -> bool:
        tensors = self._calls[-1][1] if self._calls else []
        return any(not tensor.is_floating_point() and not tensor.is_complex() for tensor in tensors[1:])

    def __contains__(self, wanted: Has) -> bool:
        case, steps = self.case, self.case.steps
        if "torch.ops." in self.code or any(names_in(step.code) & EXTERNALS.keys() for step in steps):
            return wanted != Has.DTENSOR_INDEX or "dtensor" in case.families
        tests: dict[Has, Callable[[], object]] = {
            Has.ANY_OP: lambda: True,
            Has.USER_CODE: lambda: False,
            Has.DATA: self._reads_data,
            Has.TENSOR_ARGUMENT: self._may_read_an_argument,
            Has.FAILING_INDEX: self._last_op_takes_integers,
            Has.SUBCLASS: lambda: case.has_subclasses or self._has_jagged(),
            Has.UNBACKED_WRAPPER: self._marks_a_wrapper_as_unbacked,
            Has.DTENSOR_INDEX: lambda: "dtensor" in case.families and self._has_index(),
            Has.WRITE: lambda: any(mutates(step.code) for step in steps),
            Has.FUNCTION: lambda: "lambda" in self.code,
            Has.KEPT_GRAPH: lambda: "grad_at_graph_break" in self.code,
            Has.NOT_FINITE: self._has_non_finite_operand,
            Has.ARITHMETIC: lambda: any(is_arithmetic(step.code) or operators_in(step.code) for step in steps),
            Has.SYMBOLIC_SIZE: lambda: any(set(getattr(spec, "dims", ["dynamic"])) - {"static"} for spec in self.call),
        }
        return bool(tests[wanted]())
