"""The model under check: running a trial of it, and comparing another run with eager's."""

import random
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy
import torch

from shapefuzz.checks.model.comparing import Agreement, Difference, Tolerances, difference_in, recorded, shown, summary
from shapefuzz.checks.model.search.inputs import WITH_NAN, Inputs, Trial
from shapefuzz.checks.model.sites import Sites
from shapefuzz.checks.model.stance import rounded_steps, stance
from shapefuzz.checks.model.state import Snapshot
from shapefuzz.checks.model.trees import counters, is_wrapper, leaves, same_bits, tensors
from shapefuzz.oracles.tolerance.elements import Tolerance
from shapefuzz.strategies.errors import UsageError

Function = Callable[..., Any]
Mode = AbstractContextManager[Any]
# Any fixed weights would do. Equal ones would not: the sum of a normalised output has no gradient.
LOSS = "sum((t.flatten() * torch.arange(n, n + t.numel()).double().cos()).sum().real for n, t in enumerate(outputs))"
SHARED_GENERATORS = {"random._inst": vars(random)["_inst"], "numpy.random.mtrand._rand": numpy.random.mtrand._rand}


@dataclass
class Outcome:
    """What the last call returned, its gradients and arguments, and what it wrote to the model, by their addresses."""

    returned: dict[str, Any] = field(default_factory=dict)
    effects: dict[str, Any] = field(default_factory=dict)
    differentiated: tuple[str, ...] = ()
    error: Exception | None = None
    written: dict[str, Any] = field(default_factory=dict)
    counters: dict[str, int] = field(default_factory=dict)
    changed_counters: tuple[str, ...] = ()


def is_gradient(address: str) -> bool:
    return address.startswith(("torch.autograd.grad(", "by_backward("))


def by_backward(loss: torch.Tensor, leaves: list[torch.Tensor], retain_graph: bool = False) -> list[torch.Tensor]:
    """The gradients, also where `torch.autograd.grad` is refused, as by a reentrant checkpoint."""
    before = [leaf.grad for leaf in leaves]
    try:
        for leaf in leaves:
            leaf.grad = None
        torch.autograd.backward(loss, retain_graph=retain_graph)
        return [torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves]
    finally:
        for leaf, gradient in zip(leaves, before, strict=True):
            leaf.grad = gradient


def _counters_in(args: Any, kwargs: Any) -> dict[str, int]:
    return dict([*counters(args, "args"), *counters(kwargs, "kwargs")])


class Subject:
    """`given` is what the user passed, and `function` the same without a compiled module's wrapper."""

    def __init__(
        self,
        given: Function,
        args: Sequence[Any],
        kwargs: Mapping[str, Any] | None,
        examples: Sequence[Any] = (),
        tolerances: Tolerances | None = None,
    ) -> None:
        self.tolerances = tolerances
        function = given._orig_mod if isinstance(given, torch._dynamo.OptimizedModule) else given
        if isinstance(function, torch.nn.Module) and any(map(torch.nn.parameter.is_lazy, function.parameters())):
            raise UsageError("the model has lazy parameters; call it once before the check, so that it makes them")
        self.given, self.function, self.inputs = given, function, Inputs(function, args, kwargs, examples)
        self.name = getattr(function, "__name__", type(function).__name__)
        self.state = Snapshot({"model": function, **self.inputs.modules, **SHARED_GENERATORS})
        reached = self.state.reach.values
        self.sites = Sites(value for value in reversed(reached.values()) if isinstance(value, torch.nn.Module))
        held = {at: value for at, value in reached.items() if isinstance(value, torch.Tensor) and value.requires_grad}
        self._parameters = {at: tensor for at, tensor in held.items() if tensor.is_leaf}
        # A backward pass must not free a graph that was there before the check.
        self.holds_a_graph = len(held) > len(self._parameters)
        self.has_backward, self.needs_plain_backward, self.is_compiled = True, False, False
        self._kept_losses: list[str] = []

    def choose_gradients(self) -> Outcome:
        """As many as eager can give at the example. Returns its outcome, with the error if it can give none."""
        trial = (self.inputs.example,)
        real = self.eager(trial, in_full=True)
        if real.error:
            self.needs_plain_backward = True
            real = self.eager(trial, in_full=True)
        self.has_backward = not real.error
        self.needs_plain_backward &= self.has_backward
        # Such as the balancing loss of a mixture of experts, which a module keeps for the training loop to add.
        self._kept_losses = [at for at, kept in self.state.written().items() if kept.grad_fn and not kept.dim()]
        if self._kept_losses and self.eager(trial, in_full=True).error:
            self._kept_losses = []
        return real

    def _gradients(self, outputs: list[torch.Tensor], passed: Mapping[str, torch.Tensor]) -> dict[str, Any]:
        wanted = dict(self._parameters)
        for address, tensor in passed.items():
            # A compiled graph may go back to the base of a view, and pass the view by.
            if tensor._base is not None and tensor._base.requires_grad:
                address, tensor = f"{address}._base", tensor._base
            wanted[address] = tensor
        wanted = {address: tensor for address, tensor in wanted.items() if tensor.requires_grad}
        if not (wanted and outputs):
            return {}
        loss = eval(LOSS, {"torch": torch, "outputs": outputs})
        if self.needs_plain_backward:
            names = (f"by_backward(loss, [{address}])[0]" for address in wanted)
            return dict(zip(names, by_backward(loss, list(wanted.values()), self.holds_a_graph), strict=True))
        gradients = torch.autograd.grad(loss, list(wanted.values()), None, self.holds_a_graph, materialize_grads=True)
        names = (f"torch.autograd.grad(loss, {address}, materialize_grads=True)[0]" for address in wanted)
        return dict(zip(names, gradients, strict=True))

    def _outcome(self, function: Function, args: Any, kwargs: Any, in_full: bool, has_nan: bool) -> Outcome:
        passed = tensors(args, "args") | tensors(kwargs, "kwargs")
        before = _counters_in(args, kwargs) if in_full else {}
        returned = dict(leaves(function(*args, **kwargs), "out"))
        if not in_full:
            return Outcome(recorded(returned), recorded(passed))
        effects: dict[str, Any] = tensors(args, "args") | tensors(kwargs, "kwargs")
        with_gradient = {at: x for at, x in passed.items() if x.is_leaf and x.grad is not None}
        effects |= {f"{at}.grad": tensor.grad for at, tensor in with_gradient.items()}
        written = self.state.written()
        outputs = {
            address: leaf
            for address, leaf in (returned | {at: written[at] for at in self._kept_losses if at in written}).items()
            if torch.is_tensor(leaf) and leaf.requires_grad and not is_wrapper(leaf)
        }
        # Autograd leaves gradients open at a NaN.
        outputs = outputs if self.has_backward and not has_nan else {}
        written = recorded(written)
        effects |= self._gradients(list(outputs.values()), passed)
        after = _counters_in(args, kwargs)
        changed = tuple(address for address, value in after.items() if before.get(address) != value)
        return Outcome(recorded(returned), recorded(effects), tuple(outputs), None, written, after, changed)

    def run(self, function: Function, trial: Trial, in_full: bool = False, mode: Mode | None = None) -> Outcome:
        """`in_full` adds what an exported program does not promise: gradients, and changes to model and objects."""
        self.state.restore()
        try:
            built: list[tuple[Any, Any]] = []
            for call in trial:
                built.append(built[-1] if call.again and built else self.inputs.build(call))
            torch.default_generator.manual_seed(0)
            with mode or nullcontext():
                for args, kwargs in built[:-1]:
                    function(*args, **kwargs)
                return self._outcome(function, *built[-1], in_full, trial[-1].data == WITH_NAN)
        except Exception as error:
            return Outcome(error=error)

    def eager(self, trial: Trial, in_full: bool = False, mode: Mode | None = None) -> Outcome:
        with stance("force_eager"):
            return self.run(self.function, trial, in_full, mode)

    def compiles_itself(self) -> bool:
        """Whether a call of the model as it was given leads to a compiled function. Dynamo's caches must be empty."""
        with stance("fail_on_recompile"):
            return "fail_on_recompile" in str(self.run(self.given, (self.inputs.example,)).error)

    def draws_random_numbers(self) -> bool:
        self.eager((self.inputs.example,))
        return not torch.get_rng_state().equal(torch.Generator().manual_seed(0).get_state())

    def changes_its_arguments(self) -> bool:
        """As a model does with a cache object or a generator."""
        real, (args, kwargs) = self.eager((self.inputs.example,), True), self.inputs.build(self.inputs.example)
        before = recorded(tensors(args, "args") | tensors(kwargs, "kwargs"))
        after = {at: value for at, value in real.effects.items() if at.startswith(("args", "kwargs"))}
        are_alike = before.keys() == after.keys() and all(same_bits(before[at], after[at]) for at in before)
        return bool(real.changed_counters) or not are_alike

    def is_training_step(self) -> bool:
        return any(at in self._parameters or at.endswith(", 'grad')") for at in self.state.changed)

    def _before_writing(self, written: Mapping[str, Any]) -> dict[str, Any]:
        """What was at these addresses at the start. No gradient counts as zeros."""
        self.state.restore()
        scope = {"torch": torch, "model": self.function, "args": self.inputs.args, "kwargs": self.inputs.kwargs}
        before = {}
        for address, value in written.items():
            with suppress(LookupError, AttributeError, TypeError):
                old = eval(address, scope)
                if torch.is_tensor(old) or address.endswith(".grad"):
                    before[address] = torch.zeros_like(value) if old is None else old.detach().clone()
        return before

    def compare(self, trial: Trial, in_full: bool, real: Outcome, got: Outcome) -> Difference | Agreement:
        """The first difference, if there is one."""
        if got.error:
            raised = Difference("raises", "out", "a result", summary(got.error), "", got.error, real.differentiated)
            return replace(raised, symptoms=frozenset([type(got.error).__name__]))
        if unkept := [at for at in self._kept_losses if in_full and at in real.written and at not in got.written]:
            # Code may keep a value for its logs only while it is not compiled.
            self._kept_losses = [at for at in self._kept_losses if at not in unkept]
            real = self.eager(trial, in_full)
        partners = _paired(real, got, by_position=not in_full)
        if isinstance(partners, Difference):
            return replace(partners, symptoms=frozenset([partners.address]))
        before = self._before_writing(real.written | got.written) if real.written or got.written else {}

        def values_in(outcome: Outcome) -> dict[str, Any]:
            return outcome.returned | before | outcome.written | outcome.effects

        def tensors_in(outcome: Outcome) -> dict[str, torch.Tensor]:
            return {} if outcome.error else {at: x for at, x in values_in(outcome).items() if torch.is_tensor(x)}

        def rerun(mode: Mode) -> dict[str, torch.Tensor]:
            with rounded_steps():
                return tensors_in(self.eager(trial, in_full, mode))

        tolerance = Tolerance(tensors_in(real), rerun, dict)
        actuals, agreement, differences = values_in(got), Agreement(), list[Difference]()
        for address, expected in values_in(real).items():
            partner = partners.get(address, address)
            # A tensor that only one side keeps is a cache. What follows from a wrong result says no more.
            if partner not in actuals or (differences and address not in real.returned):
                continue
            if difference := difference_in(address, expected, actuals[partner], tolerance, agreement, self.tolerances):
                differences.append(replace(difference, differentiated=real.differentiated, actual_address=partner))
        # Only what eager changes: code may set flags of its own while it is compiled.
        for address in () if differences else real.changed_counters:
            expected, actual = real.counters[address], got.counters.get(address)
            differences += [Difference("values", address, shown(expected), shown(actual))] * (expected != actual)
        if not differences:
            return agreement
        symptoms = {f"{d.address} {symptom}" for d in differences for symptom in (d.aspect, *d.symptoms)}
        return replace(differences[0], symptoms=frozenset(symptoms))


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
            sides = (shown(side[address]) if address in side else "nothing" for side in (expected, actual))
            return Difference("structure", address, next(sides), next(sides), differentiated=real.differentiated)
    return partners
