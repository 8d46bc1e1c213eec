"""The model under check: running a trial of it, and comparing another run with eager's."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch

from shapefuzz.checks.model.search.inputs import Inputs, Trial
from shapefuzz.checks.model.sites import Sites
from shapefuzz.checks.model.state import Snapshot, holders
from shapefuzz.checks.model.trees import dense_parts, is_wrapper, leaves, tensors
from shapefuzz.oracles.tolerance.elements import Tolerance, distance, same_data
from shapefuzz.strategies.errors import UsageError

Function = Callable[..., Any]
Mode = AbstractContextManager[Any]
# Any fixed weights would do. Equal ones would not: the sum of a normalised output has no gradient.
LOSS = "sum((t.flatten() * torch.arange(t.numel()).cos()).sum() for t in outputs)"


@dataclass
class Outcome:
    """What the last call returned, and what it left in its arguments, by the expression that reaches each."""

    returned: dict[str, Any] = field(default_factory=dict)
    effects: dict[str, Any] = field(default_factory=dict)
    differentiated: tuple[str, ...] = ()
    error: Exception | None = None


@dataclass
class Difference:
    """`aspect` is raises, structure, size, dtype, values, refuses, narrows, or a way in which a process dies."""

    aspect: str
    address: str
    expected: str
    actual: str
    detail: str = ""
    error: Exception | None = None
    differentiated: tuple[str, ...] = ()
    actual_address: str = ""


def summary(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:240]}"


def _recorded(found: Mapping[str, Any]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for address, leaf in found.items():
        if isinstance(leaf, torch.Tensor):
            record.update(dense_parts(leaf, address))
        elif type(leaf) is float:
            record[f"torch.tensor({address})"] = torch.tensor(leaf)
        elif not isinstance(leaf, torch.nn.Module):
            record[address] = leaf
    return record


def _shown(value: Any) -> str:
    return f"a tensor of size {list(value.shape)}" if isinstance(value, torch.Tensor) else repr(value)


class Subject:
    def __init__(self, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> None:
        if isinstance(function, torch._dynamo.OptimizedModule):  # It would be its own reference.
            function = function._orig_mod
        if isinstance(function, torch.nn.Module) and any(map(torch.nn.parameter.is_lazy, function.parameters())):
            raise UsageError("the model has lazy parameters; call it once before the check, so that it makes them")
        self.function, self.inputs = function, Inputs(function, args, kwargs)
        self.name = getattr(function, "__name__", type(function).__name__)
        held = [*holders(function), *self.inputs.modules.values()]
        self.state = Snapshot(held)
        self.sites = Sites(holder for holder in held if isinstance(holder, torch.nn.Module))
        self.trains = isinstance(function, torch.nn.Module) and function.training
        self.has_backward = True

    def _gradients(self, outputs: list[torch.Tensor], passed: Mapping[str, torch.Tensor]) -> dict[str, Any]:
        wanted = dict(passed)
        if isinstance(self.function, torch.nn.Module) and self.trains:
            wanted |= {f"function.get_parameter({name!r})": t for name, t in self.function.named_parameters()}
        wanted = {address: tensor for address, tensor in wanted.items() if tensor.requires_grad}
        if not (wanted and outputs):
            return {}
        loss = eval(LOSS, {"torch": torch, "outputs": outputs})
        gradients = torch.autograd.grad(loss, list(wanted.values()), materialize_grads=True)
        names = (f"torch.autograd.grad(loss, {address}, materialize_grads=True)[0]" for address in wanted)
        return dict(zip(names, gradients, strict=True))

    def _outcome(self, function: Function, args: Any, kwargs: Any, in_full: bool) -> Outcome:
        passed = tensors(args, "args") | tensors(kwargs, "kwargs")
        returned = dict(leaves(function(*args, **kwargs), "out"))
        if not in_full:
            return Outcome(_recorded(returned), _recorded(passed))
        effects: dict[str, Any] = tensors(args, "args") | tensors(kwargs, "kwargs")
        if isinstance(self.function, torch.nn.Module) and self.trains:
            effects |= {f"function.get_buffer({name!r})": t for name, t in self.function.named_buffers()}
        outputs = {
            address: leaf
            for address, leaf in returned.items()
            if torch.is_tensor(leaf) and leaf.requires_grad and leaf.is_floating_point() and not is_wrapper(leaf)
        }
        outputs = outputs if self.has_backward else {}
        effects |= self._gradients(list(outputs.values()), passed)
        return Outcome(_recorded(returned), _recorded(effects), tuple(outputs))

    def run(self, function: Function, trial: Trial, in_full: bool = False, mode: Mode | None = None) -> Outcome:
        """`in_full` adds what an exported program does not promise: gradients, buffers and changes to objects."""
        self.state.restore()
        try:
            built = [self.inputs.build(call) for call in trial]
            torch.default_generator.manual_seed(0)
            with mode or nullcontext():
                for args, kwargs in built[:-1]:
                    function(*args, **kwargs)
                return self._outcome(function, *built[-1], in_full)
        except Exception as error:
            return Outcome(error=error)

    def eager(self, trial: Trial, in_full: bool = False, mode: Mode | None = None) -> Outcome:
        return self.run(self.function, trial, in_full, mode)

    def compare(self, trial: Trial, in_full: bool, real: Outcome, got: Outcome) -> Difference | str | None:
        """The first difference. Or else, if some elements have no one right value, why not."""
        if got.error:
            return Difference("raises", "out", "a result", summary(got.error), "", got.error, real.differentiated)
        partners = _paired(real, got, by_position=not in_full)
        if isinstance(partners, Difference):
            return partners

        def tensors_in(outcome: Outcome) -> dict[str, torch.Tensor]:
            return {at: value for at, value in (outcome.returned | outcome.effects).items() if torch.is_tensor(value)}

        tolerance = Tolerance(tensors_in(real), lambda mode: tensors_in(self.eager(trial, in_full, mode)), dict)
        actuals, exempt = got.returned | got.effects, None
        for address, expected in (real.returned | real.effects).items():
            verdict = _compared(address, expected, actuals[partners[address]], tolerance)
            if isinstance(verdict, Difference):
                verdict.differentiated, verdict.actual_address = real.differentiated, partners[address]
                return verdict
            exempt = exempt or verdict
        return exempt


def _paired(real: Outcome, got: Outcome, by_position: bool) -> dict[str, str] | Difference:
    """For each of eager's addresses, that of the other run. A runtime may return a list in place of a dict."""
    partners = {address: address for address in (*real.returned, *real.effects)}
    if real.returned.keys() != got.returned.keys() and by_position:
        ours, theirs = ([at for at, value in side.returned.items() if value is not None] for side in (real, got))
        if len(ours) == len(theirs):
            for address in real.returned.keys() - ours:
                del real.returned[address]
            return partners | dict(zip(ours, theirs, strict=True))
    expected, actual = real.returned | real.effects, got.returned | got.effects
    for address in (*expected, *actual):
        if (address in expected) != (address in actual):
            shown = (_shown(side[address]) if address in side else "nothing" for side in (expected, actual))
            return Difference("structure", address, next(shown), next(shown), differentiated=real.differentiated)
    return partners


def _compared(address: str, expected: Any, actual: Any, tolerance: Tolerance[str]) -> Difference | str | None:
    if not (torch.is_tensor(expected) and torch.is_tensor(actual)):
        same = not (torch.is_tensor(expected) or torch.is_tensor(actual)) and expected == actual
        return None if same else Difference("values", address, _shown(expected), _shown(actual))
    if expected.shape != actual.shape:
        if not tolerance.has_stable_size(address):
            return "a size depends on chance or on rounding"
        return Difference("size", address, str(list(expected.shape)), str(list(actual.shape)))
    if expected.dtype != actual.dtype:
        return Difference("dtype", address, str(expected.dtype), str(actual.dtype))
    if same_data(expected, actual):
        return None
    mismatch = tolerance.judge(address, actual)
    if not mismatch.wrong:
        return mismatch.exempt and f"some elements have no one right value: {mismatch.exempt}"
    wrong = torch.tensor(mismatch.wrong)
    worst = wrong[distance(expected.flatten()[wrong], actual.flatten()[wrong]).argmax()]
    index = [int(position) for position in torch.unravel_index(worst, expected.shape)]
    numbers = (side.flatten()[worst].item() for side in (expected, actual))
    shown = [f"{number:.7g}" if isinstance(number, float) else str(number) for number in numbers]
    detail = f"{len(wrong)} of {expected.numel()} elements differ, most of all the one at {index}."
    return Difference("values", address, shown[0], shown[1], detail)
