"""A subclass in eager: against plain tensors, and against itself before it was ever traced."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.testing._comparison import default_tolerances

from shapefuzz.oracles.execute.eager import Eager, fresh_inputs
from shapefuzz.oracles.finding import Comparison, Finding, Severity, Side
from shapefuzz.oracles.observation import addressed
from shapefuzz.oracles.properties import OUT, Address
from shapefuzz.oracles.tolerance.elements import same_data
from shapefuzz.oracles.tolerance.undefined import Undefined
from shapefuzz.strategies.case.source import build_program
from shapefuzz.strategies.model import Case, Step

# None stands for a result of yet another class, which cannot be read.
Values = dict[Address, torch.Tensor | None]
# A lossy class rounds each result once more, and sums add up such errors.
_LOSS_FACTOR = 8


class PlainReference:
    """`loss` is how far a round trip moves the example, as a share of its largest value."""

    def __init__(self, wrapped: torch.Tensor, example: torch.Tensor, to_plain: Callable[[Any], torch.Tensor]) -> None:
        self.kind, self.to_plain = type(wrapped), to_plain
        moved = (to_plain(wrapped).detach().to(torch.complex128) - example.detach().to(torch.complex128)).abs()
        self.scale = float(example.detach().to(torch.complex128).abs().max()) if moved.numel() else 0.0
        self.loss = float(moved.max()) / self.scale if self.scale else 0.0

    def plain(self, value: Any) -> Any:
        return self.to_plain(value).detach().clone() if isinstance(value, self.kind) else value

    def values(self, case: Case, as_plain: bool = False) -> Values | None:
        """What eager gives, as plain tensors; None if it raises."""
        try:
            args = fresh_inputs(case.inputs)
            with Undefined() as undefined:
                out = build_program(case)(*(map(self.plain, args) if as_plain else args))
            found = [(at, value) for at, value in addressed(OUT, out) if not at.inner and torch.is_tensor(value)]
            # Padding may be uninitialised, and have no part in the plain tensor.
            with undefined if undefined.any_among(out) else nullcontext():
                plain = {at: self.plain(value).detach() for at, value in found}
            if undefined.any_among(list(plain.values())):
                return {}
            # A fake result is kept, since it is a leak.
            return {at: value if type(value) in (torch.Tensor, FakeTensor) else None for at, value in plain.items()}
        except Exception:  # The user's class may raise anything to say that it does not support an op.
            return None

    def _near(self, expected: torch.Tensor, actual: torch.Tensor) -> bool:
        if type(actual) is not type(expected) or expected.shape != actual.shape:
            return False
        if same_data(expected, actual.to(expected.dtype)):
            return True
        finite = expected.isfinite()
        only_rounds = expected.is_floating_point() and same_data(expected[~finite], actual.to(expected.dtype)[~finite])
        if not (self.loss or only_rounds):
            return False
        if not finite.any():
            return True
        # Even a class that loses nothing may sum in another order.
        loss = self.loss or default_tolerances(expected.dtype)[0] / _LOSS_FACTOR
        wide = [side[finite].to(torch.complex128) for side in (expected, actual)]
        return bool(
            (wide[0] - wide[1]).abs().max() <= _LOSS_FACTOR * loss * max(self.scale, float(wide[0].abs().max()))
        )

    def against_plain(self, case: Case) -> Finding | None:
        actual, detail = self.values(case) or {}, "Plain tensors give another result."
        for at, expected in (self.values(case, as_plain=True) or {}).items() if actual else ():
            got = actual.get(at)
            if expected is not None and (at not in actual or (got is not None and not self._near(expected, got))):
                return _finding(case, at, "values", expected, got, detail)
        return None

    def against_its_strides(self, case: Case) -> Finding | None:
        """`reshape` picks view or copy by the outer strides, so it fails where they do not describe the data."""
        result = case.steps[-1].name
        flattened = replace(case, steps=(*case.steps, Step("w0", f"{result}.reshape(-1)")), outputs=("w0",))
        failure = Eager(flattened).outcome(case.inputs).failure
        if failure and "not compatible with input tensor's size and stride" in failure.message and failure.step == "w0":
            detail = f"The outer strides of {result} do not describe its data: {result}.reshape(-1) raises."
            comparison = Comparison("'returns'", Side("eager", "real", case.inputs))
            return Finding(
                "subclass",
                "real",
                Severity.WRONG,
                "outer stride",
                result,
                "reshape returns",
                "reshape raises",
                comparison,
                detail=detail,
            )
        return None

    def against_before(self, case: Case, before: Values) -> Finding | None:
        after = self.values(case)
        for at, expected in before.items():
            actual = None if after is None else after.get(at)
            are_plain = type(actual) is type(expected) is torch.Tensor
            if expected is not None and (actual is None or not (are_plain and same_data(expected, actual))):
                detail = "Eager gave one result before the class was traced, and gives another now: state has leaked."
                return _finding(case, at, "values after tracing", expected, actual, detail)
        return None


def _shown(tensor: torch.Tensor | None) -> str:
    if type(tensor) is not torch.Tensor:
        return "no result" if tensor is None else f"a {type(tensor).__name__}"
    return f"{tensor.flatten()[:8].tolist()} of size {list(tensor.shape)}"


def _finding(
    case: Case, at: Address, property_name: str, expected: torch.Tensor, actual: torch.Tensor | None, detail: str
) -> Finding:
    comparison = Comparison("None", Side("eager", "real", case.inputs, at))
    return Finding(
        "values",
        "real",
        Severity.WRONG,
        property_name,
        at.step,
        _shown(expected),
        _shown(actual),
        comparison,
        detail=detail,
    )
