"""The real path: eager, which is the truth."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from shapefuzz.oracles.failure import Failure, describe
from shapefuzz.oracles.observation import Outcome, Sample, Unknown, addressed, outcome_of
from shapefuzz.oracles.properties import GRADIENTS, OUT, Address
from shapefuzz.oracles.readers.gradients import with_gradients
from shapefuzz.oracles.readers.runs import Program, watch_mutation
from shapefuzz.oracles.readers.tensors import geometry
from shapefuzz.oracles.skips import Skip, Skipped
from shapefuzz.oracles.tolerance.elements import Tolerance, differing, same_data
from shapefuzz.strategies.case.limits import broken_limit
from shapefuzz.strategies.case.runtime.state import under_settings
from shapefuzz.strategies.case.source import REFUSALS, build_inputs, build_program, external
from shapefuzz.strategies.case.syntax import PYTHON, is_arithmetic, op_name
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.strategies.model import Arguments, Case, Input, Module, needs_gradients

Announce = Callable[[str, Arguments, tuple[Arguments, ...]], None]
Admits = Callable[[Case, Arguments], bool]

_LAYOUTS = (torch.strided, torch.jagged)
# Values that repeat soon make any matrix singular.
_IRREGULAR = tuple(math.sin(n * n) for n in range(1, 258))
_WIDER = {"float16": "float64", "bfloat16": "float64", "float32": "float64", "complex64": "complex128"}


def fresh_inputs(call: Arguments) -> list[Any]:
    try:
        return build_inputs(call)
    except REFUSALS as error:
        raise Skipped(Skip.BAD_INPUTS) from error


def run_real(
    function: Program, args: list[Any], case: Case, call: Arguments, keep_data: bool = True, in_eager: bool = False
) -> tuple[Outcome, dict[str, Any]]:
    torch.default_generator.manual_seed(0)
    try:
        out = function(*args)
        plain = dict(_unwrapped(case, out)) if keep_data else {}
    except Skipped:
        raise
    except Exception as error:
        return Outcome(describe(error, case, call, in_eager)), {}
    if any(isinstance(value, torch.Tensor) and value.layout not in _LAYOUTS for _, value in addressed(OUT, out)):
        raise Skipped(Skip.SPARSE)
    outcome = outcome_of(args, out, keep_data)
    outcome.data.update(plain)
    return outcome, out


def _unwrapped(case: Case, out: dict[str, Any]) -> Iterator[tuple[Address, torch.Tensor]]:
    for unwrap in filter(None, (FAMILIES[family].unwrap for family in case.families)):
        for address, value in addressed(OUT, out):
            if isinstance(value, torch.Tensor) and type(value) is not torch.Tensor and not address.inner:
                yield address._replace(unwrap=unwrap), external(unwrap)(value).detach()


def _fixed_metadata(args: list[Any]) -> list[Any]:
    return [(geometry(arg), arg.requires_grad) for arg in args if isinstance(arg, torch.Tensor)]


class Eager:
    """Runs one case's program on real tensors, once for each input that any path asks about.

    `announce` hears the stage, the input and the earlier calls of each run before it starts. Without
    `probing`, paths try the case's own probes and no others. Nothing runs on an input that `admits` rejects.
    """

    def __init__(
        self, case: Case, announce: Announce = lambda *run: None, probing: bool = True, admits: Admits = lambda *_: True
    ) -> None:
        self.case, self.announce, self.probing, self.admits = case, announce, probing, admits
        self.program = self._under_settings(build_program(case))
        self._only_arithmetic = not case.has_python_state and all(is_arithmetic(step.code) for step in case.steps)
        self._has_blocks = any(op_name(step.code) == PYTHON for step in case.steps)
        self._jagged_steps = _making_jagged_tensors(case)
        self.differentiates = True
        self._inputs: dict[Arguments, list[Any]] = {}
        self._runs: dict[tuple[Arguments, bool], tuple[Outcome, dict[str, Any]]] = {}

    def forward_only(self) -> "Eager":
        """With the same runs so far, but no backward pass on either side."""
        other = copy.copy(self)
        other.differentiates = False
        return other

    def _under_settings(self, function: Program) -> Program:
        return under_settings(function) if self.case.has_python_state else function

    def untouched_inputs(self, call: Arguments) -> list[Any]:
        """Arguments for guards and sources to look at. Nothing runs on them."""
        if call not in self._inputs:
            if not self.admits(self.case, call):
                raise Skipped(Skip.OUTSIDE_CONSTRAINTS)
            self._inputs[call] = fresh_inputs(call)
        return self._inputs[call]

    def run(self, call: Arguments, backward: bool = False) -> tuple[Outcome, dict[str, Any]]:
        key = (call, backward and needs_gradients(call))
        if key not in self._runs:
            if not self.admits(self.case, call):
                raise Skipped(Skip.OUTSIDE_CONSTRAINTS)
            if self._has_blocks and broken_limit(Case(call, self.case.steps, ())):
                raise Skipped(Skip.TOO_LONG)
            args = self.untouched_inputs(call) if self._only_arithmetic else fresh_inputs(call)
            before = _fixed_metadata(args)
            mutated: list[bool] = []
            program = watch_mutation(self.program, mutated)
            self.announce("eager", call, ())
            outcome, out = run_real(
                with_gradients(program) if key[1] else program, args, self.case, call, in_eager=True
            )
            outcome.mutated = mutated
            if _fixed_metadata(args) != before:
                raise Skipped(Skip.INPUT_METADATA)
            if outcome.failure and self._gets_further_on_other_data(call, outcome.failure):
                outcome.failure = replace(outcome.failure, skip=Skip.EAGER_DATA)
            inside = self._jagged_steps and run_real(self._jagged_steps, fresh_inputs(call), self.case, call, False)[1]
            if any(_is_malformed_jagged(leaf) for leaf in tree_leaves([out, inside])):
                raise Skipped(Skip.BAD_OFFSETS)
            if any(_has_negative_size(leaf) for leaf in tree_leaves(out)):
                raise Skipped(Skip.NEGATIVE_SIZE)
            self._runs[key] = outcome, out
        return self._runs[key]

    def _gets_further_on_other_data(self, call: Arguments, failure: Failure) -> bool:
        # A check of the program's own has to become a run-time assert, so it is no excuse.
        if failure.skip or not failure.step or "_check" in failure.frames:
            return False
        names = [step.name for step in self.case.steps]
        later = names[names.index(failure.step) + 1 :]
        for values in ((1,), (0,), (0.5, 0.25), _IRREGULAR):
            other = tuple(replace(spec, values=values) if isinstance(spec, Input) else spec for spec in call)
            self.announce("eager", other, ())
            again = run_real(self.program, fresh_inputs(other), self.case, other, False, True)[0].failure
            if not again or again.step in later:
                return True
        return False

    def outcome(self, call: Arguments, backward: bool = False) -> Outcome:
        return self.run(call, backward)[0]

    def has_backward(self, call: Arguments) -> bool:
        return self.differentiates and needs_gradients(call) and not self.outcome(call, backward=True).failure

    def sample(
        self,
        stage: str,
        call: Arguments,
        function: Program,
        earlier: tuple[Arguments, ...] = (),
        keep_data: bool = True,
        with_backward: bool = True,
    ) -> Sample:
        """Run `function` where eager runs the program, forward and, if eager can, backward."""
        backward = keep_data and with_backward and self.has_backward(call)
        real = self.outcome(call, backward)
        self.announce(stage, call, earlier)
        function = self._under_settings(function)
        got, _ = run_real(
            with_gradients(function) if backward else function, fresh_inputs(call), self.case, call, keep_data
        )
        sample = Sample(stage, call, real, got, earlier, backward)
        if keep_data and not real.failure and not got.failure:
            self._compare_data(sample)
        if got.failure and not real.failure and self._backward_fails_alike(call, got.failure):
            got.failure = replace(got.failure, skip=Skip.NO_BACKWARD)
        return sample

    def _backward_fails_alike(self, call: Arguments, failure: Failure) -> bool:
        """AOTAutograd prepares and traces the backward pass before the forward pass runs."""
        own = self.outcome(call, backward=True).failure
        return bool(own and ("_engine_run_backward" in failure.frames or own.short_message == failure.short_message))

    def tolerance(self, call: Arguments, backward: bool) -> Tolerance[Address]:
        program = with_gradients(self.program) if backward else self.program

        def rerun(mode: AbstractContextManager[Any], call: Arguments = call) -> dict[Address, torch.Tensor]:
            with suppress(Skipped):
                args = fresh_inputs(call)
                with mode:
                    outcome = run_real(program, args, self.case, call, in_eager=True)[0]
                return _with_numbers(outcome)
            return {}

        wider = tuple(
            replace(s, dtype=_WIDER.get(s.dtype, s.dtype)) if isinstance(s, Input | Module) else s for s in call
        )
        return Tolerance(_with_numbers(self.outcome(call, backward)), rerun, lambda: rerun(nullcontext(), wider))

    def _compare_data(self, sample: Sample) -> None:
        real, got = sample.real, sample.got
        unequal = [at for at, data in real.data.items() if at in got.data and not same_data(data, got.data[at])]
        numbers = [at for at, row in real.properties.items() if "value" in row and row != got.properties.get(at, row)]
        if not unequal and not numbers:
            return
        tolerance = self.tolerance(sample.call, sample.backward)
        for at in unequal:
            if real.data[at].shape != got.data[at].shape:
                if not tolerance.has_stable_size(at):
                    raise Skipped(Skip.UNSTABLE_SIZE)
            elif real.data[at].dtype == got.data[at].dtype:
                sample.mismatches[at] = tolerance.judge(at, got.data[at], _differing(at, real.data[at], got.data[at]))
        actual = _with_numbers(got)
        # A number that is read from a tensor has that tensor's tolerance.
        for at in (at for at in numbers if at in tolerance.expected and "value" in got.properties[at] and at in actual):
            if not tolerance.judge(at, actual[at], differs=torch.tensor(True)).wrong and tolerance.is_inexact(at):
                got.properties[at] = {"value": Unknown}


def _differing(address: Address, expected: torch.Tensor, actual: torch.Tensor) -> torch.Tensor:
    """Autograd does not say whether a gradient that does not exist is NaN or infinite."""
    differs = differing(expected, actual)
    if address.step != GRADIENTS:
        return differs
    return differs & ~((expected.isnan() & actual.isinf()) | (expected.isinf() & actual.isnan()))


def _with_numbers(outcome: Outcome) -> dict[Address, torch.Tensor]:
    """Its tensors, and its Python numbers as tensors too."""
    numbers = {at: row["value"] for at, row in outcome.properties.items() if isinstance(row.get("value"), int | float)}
    return outcome.data | {
        at: torch.tensor(float(n), dtype=torch.float64) for at, n in numbers.items() if abs(n) < 1e300
    }


def _making_jagged_tensors(case: Case) -> Program | None:
    """The program cut down to end with the last jagged tensor that it builds: torch takes any offsets unchecked."""
    made = [n for n, step in enumerate(case.steps) if op_name(step.code) == "nested_tensor_from_jagged"]
    return build_program(case.first_steps(made[-1] + 1)) if made else None


def _has_negative_size(value: Any) -> bool:
    """`expand` does not check the sizes of new dims."""
    return isinstance(value, torch.Tensor) and not value.is_nested and min(value.shape, default=0) < 0


def _is_malformed_jagged(value: Any) -> bool:
    if not isinstance(value, torch.Tensor) or not value.is_nested:
        return False
    nested: Any = value
    offsets = nested.offsets().tolist()
    return bool(
        offsets != sorted(offsets) or offsets[:1] != [0] or offsets[-1] != nested._values.size(nested._ragged_idx - 1)
    )
