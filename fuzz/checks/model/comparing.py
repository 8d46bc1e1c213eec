"""Comparing what a model gave on a path with what it gave in eager."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake

from shapefuzz.checks.model.trees import dense_parts
from shapefuzz.oracles.skips import Exempt
from shapefuzz.oracles.tolerance.elements import Tolerance, differing, distance, same_data

# The user's own `rtol` and `atol`.
Tolerances = tuple[float, float]


@dataclass
class Difference:
    """`aspect` says what differs, such as size, values or recompiles, or how a process died.

    `symptoms` and `extent` tell it from other differences where there is no line to go by.
    """

    aspect: str
    address: str
    expected: str
    actual: str
    detail: str = ""
    error: Exception | None = None
    differentiated: tuple[str, ...] = ()
    actual_address: str = ""
    tolerances: tuple[float, float] | None = None
    is_small: bool = False
    symptoms: frozenset[str] = frozenset()
    extent: str = ""


@dataclass
class Agreement:
    """`exempt` says why some elements have no one right value, and `unjudged` why all of a tensor's have none."""

    exempt: str | None = None
    unjudged: dict[str, str] = field(default_factory=dict)


def summary(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:240]}"


def recorded(found: Mapping[str, Any]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for address, leaf in found.items():
        if is_fake(leaf):
            raise RuntimeError(f"{address} is a fake tensor, which has no data")
        if isinstance(leaf, torch.Tensor):
            record.update(dense_parts(leaf, address))
        elif isinstance(leaf, float):
            record[f"torch.tensor({address})"] = torch.tensor(float(leaf))
        elif not isinstance(leaf, torch.nn.Module):
            record[address] = leaf
    return record


def shown(value: Any) -> str:
    return f"a tensor of size {list(value.shape)}" if isinstance(value, torch.Tensor) else repr(value)


def difference_in(
    address: str,
    expected: Any,
    actual: Any,
    tolerance: Tolerance[str],
    agreement: Agreement,
    given: Tolerances | None = None,
) -> Difference | None:
    """What cannot be judged is noted in `agreement`."""
    if not (torch.is_tensor(expected) and torch.is_tensor(actual)):
        same = not (torch.is_tensor(expected) or torch.is_tensor(actual)) and expected == actual
        return None if same else Difference("values", address, shown(expected), shown(actual))
    if expected.shape != actual.shape:
        if not tolerance.has_stable_size(address):
            agreement.exempt = agreement.unjudged[address] = "a size depends on chance or on rounding"
            return None
        return Difference("size", address, str(list(expected.shape)), str(list(actual.shape)))
    if expected.dtype != actual.dtype:
        return Difference("dtype", address, str(expected.dtype), str(actual.dtype))
    if same_data(expected, actual):
        return None
    differs = differing(expected, actual)
    if given:
        differs &= ~torch.isclose(actual, expected, *given, equal_nan=True)
        if not differs.any():
            return None
    if not tolerance.is_repeatable(address, actual):
        agreement.exempt = agreement.unjudged[address] = Exempt.UNREPEATABLE
        return None
    mismatch = tolerance.judge(address, actual, differs)
    if mismatch.exempt == Exempt.RANDOM and not mismatch.compared:
        # A gradient that cancels to zero is all rounding, so it cannot show by itself that the draws were equal.
        allowed = tolerance.rounding(address)
        if bool((allowed.isfinite() & (distance(expected, actual) <= allowed)).all()):
            return None
    if not mismatch.wrong:
        if mismatch.exempt:
            agreement.exempt = agreement.exempt or f"some elements have no one right value: {mismatch.exempt}"
            agreement.unjudged |= {} if mismatch.compared else {address: mismatch.exempt}
        return None
    wrong = torch.tensor(mismatch.wrong)
    errors = distance(expected.flatten()[wrong], actual.flatten()[wrong])
    worst, largest = wrong[errors.argmax()], distance(expected, torch.zeros_like(expected)).nan_to_num(0, 0, 0).max()
    index = [int(position) for position in torch.unravel_index(worst, expected.shape)]
    numbers = (side.flatten()[worst].item() for side in (expected, actual))
    texts = [f"{number:.7g}" if isinstance(number, float) else str(number) for number in numbers]
    detail = f"{len(wrong)} of {expected.numel()} elements differ, most of all the one at {index}."
    return Difference(
        "values", address, texts[0], texts[1], detail,
        tolerances=given or tolerance.for_script(address, actual, mismatch.wrong),
        is_small=bool(errors.max() < largest / 10),
        symptoms=frozenset(["not finite"] if errors.isinf().any() else []),
    )  # fmt: skip
