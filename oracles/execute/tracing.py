"""Observing a trace: make it once, answer the oracles' queries about it, and probe it at many inputs."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from shapefuzz.oracles.execute.eager import Eager
from shapefuzz.oracles.execute.probing import probes_for
from shapefuzz.oracles.failure import describe
from shapefuzz.oracles.observation import (
    Answer,
    Observation,
    Outcome,
    Sample,
    Unanswered,
    Unknown,
    addressed,
    outcome_of,
)
from shapefuzz.oracles.properties import ARGS, OUT, TRACE, Address, Inputs, Property, Query, argument_value
from shapefuzz.oracles.readers.guards import accepts, guard_code, guards_accept, guards_expression, joined_guards_accept
from shapefuzz.oracles.readers.runs import watch_mutation, watch_pauses
from shapefuzz.oracles.readers.symbols import (
    Trace,
    as_python,
    concrete,
    has_symbols,
    has_unbacked_symbols,
    numbers_in,
    runtime_asserts,
    symbol_values,
    unbacked_values,
)
from shapefuzz.oracles.readers.tensors import inner_tensors
from shapefuzz.oracles.skips import Skip, Skipped
from shapefuzz.oracles.variant import Variant
from shapefuzz.strategies.case.source import PROGRAM_FILE, build_program, step_at
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.strategies.model import Arguments, Case, needs_gradients, shares_memory, tensors_of

REPLAYS = 6
ACCEPTS_EXAMPLE = Property("accepts example", guards_accept)
JOINED_GUARDS_ACCEPT = Property("guards expression", joined_guards_accept)
PAUSED_NODES, FALSE_ASSERT = "paused nodes", "run-time assert"

# What an oracle does to a trace while that is at hand: it calls `ask` for each property that it will judge.
Asking = Callable[["LiveTrace"], None]


def observe_trace(case: Case, variant: Variant, eager: Eager, asking: Iterable[Asking] = ()) -> Observation:
    observation = Observation(case, variant)
    wrapped = set(case.families) - {"parameter"}
    if "function" in wrapped:
        raise Skipped(Skip.FUNCTION_SUBCLASS)
    if any(FAMILIES[family].only_compiled for family in wrapped) and variant.makes_graph:
        raise Skipped(Skip.SUBCLASS)
    if not variant.has_real_run and needs_gradients(case.inputs):
        raise Skipped(Skip.CUDA_AUTOGRAD)
    real = eager.outcome(case.inputs)
    program = build_program(case)
    leaked = watch_pauses(program)
    mutated: list[bool] = []
    run = variant.prepare(case, watch_mutation(program, mutated), case.inputs)
    eager.announce("trace", case.inputs, ())
    try:
        trace = run()
    except Exception as error:
        observation.samples.append(Sample("trace", case.inputs, real, Outcome(describe(error, case))))
        return observation
    numbers = numbers_in([trace.args, trace.out])
    if any(isinstance(number, torch.SymInt) and not hasattr(number.node, "expr") for number in numbers):
        raise Skipped(Skip.RAGGED_SIZE)
    live = LiveTrace(observation, trace, eager)
    observation.answers.append(Answer(PAUSED_NODES, Address("leaked"), leaked))
    for ask in asking if live.env else ():
        ask(live)
    live.visit(case.inputs)
    observation.samples[0].got.mutated = mutated
    if live.env and not real.failure:
        # The symbols of a subclass that is a view have their Sources in its base, which only Dynamo tracks.
        is_view = wrapped and any(spec.view for spec in tensors_of(case.inputs))
        if not is_view and not any(FAMILIES[family].only_compiled for family in wrapped):
            live.probe()
    return observation


class LiveTrace:
    """A trace while its fake tensors and its ShapeEnv are at hand."""

    def __init__(self, observation: Observation, trace: Trace, eager: Eager) -> None:
        self.observation, self.trace, self.eager, self.case = observation, trace, eager, observation.case
        self.env: Any = trace.mode.shape_env if trace.mode else None
        self.symbolic = outcome_of(list(trace.args), trace.out, keep_data=False)
        self.replays = REPLAYS if hasattr(trace, "graph") else 0
        self.wrapped = self.case.has_subclasses
        self.aliased = shares_memory(self.case.inputs)
        self.values = dict((*addressed(ARGS, list(trace.args)), *addressed(OUT, trace.out)))
        observation.has_unbacked = self.env is not None and has_unbacked_symbols(self.env)
        named = {**trace.out, **{spec.name: arg for spec, arg in zip(self.case.inputs, trace.args, strict=True)}}
        observation.symbolic_steps = frozenset(name for name, value in named.items() if has_symbols(value))

    def plain_results(self) -> Iterator[Address]:
        """The addresses of the results that are tensors with no tensors inside."""
        for address, value in self.values.items():
            if address.step and isinstance(value, torch.Tensor) and not inner_tensors(value):
                yield address

    def ask(self, wanted: Property, *arguments: object, subject: Address | None = None) -> None:
        """Read a property, and note the answer in the observation."""
        query = wanted.of(*arguments, subject=subject)
        run = {"trace": self.trace, "args": self.trace.args, "out": self.trace.out}
        values = [argument_value(argument, run, self.eager.untouched_inputs) for argument in arguments]
        try:
            self.observation.answers.append(Answer(wanted.name, query, wanted.read(*values), subject))
        except Exception as error:
            self.observation.unanswered.append(Unanswered(wanted.oracle, query, describe(error, self.case)))

    def _guards_raised(self, error: Exception, call: Arguments) -> None:
        query = ACCEPTS_EXAMPLE.of(TRACE, Inputs(call))
        self.observation.unanswered.append(Unanswered(ACCEPTS_EXAMPLE.oracle, query, describe(error, self.case)))

    def probe(self) -> None:
        trace, observation = self.trace, self.observation
        inputs = self.eager.untouched_inputs(self.case.inputs)
        try:
            text = guard_code(trace)
            # Joining can change the meaning only of a guard with an operator that binds less than `and`.
            joined = guards_expression(trace) if re.search(" (or|if) ", text) and not self.wrapped else None
            # As text, so that torch itself raises if what it has printed is no Python.
            accepted = accepts(trace, text, inputs)
        except Exception as error:
            self._guards_raised(error, self.case.inputs)
            return
        guards = compile(text, "<guards>", "eval")
        observation.answers.append(
            Answer(ACCEPTS_EXAMPLE.name, ACCEPTS_EXAMPLE.of(TRACE, Inputs(self.case.inputs)), accepted)
        )
        if not observation.variant.has_real_run:
            return
        further = probes_for(self.case, trace, inputs, observation.has_unbacked) if self.eager.probing else None
        for call in filter(self._differs_only_in_what_guards_cover, further or self.case.probes):
            try:
                if self._accepts(guards, call):
                    self.visit(call)
                elif joined and not self.aliased and self._accepts(joined, call):
                    joined = None
                    self.ask(JOINED_GUARDS_ACCEPT, TRACE, Inputs(call))
            except Skipped as skipped:
                if skipped.reason not in (Skip.BROKEN_ASSUMPTION, Skip.UNKNOWN_SYMBOL):
                    continue
            observation.probes += 1

    def _accepts(self, guards: Any, call: Arguments) -> bool:
        """Guards that run at the example may hold a part that only another input reaches, and that cannot run."""
        inputs = self.eager.untouched_inputs(call)
        try:
            return accepts(self.trace, guards, inputs)
        except Exception as error:
            if not self.aliased and not self.observation.unanswered:
                self._guards_raised(error, call)
            raise Skipped(Skip.GUARDS_RAISE) from error

    def _differs_only_in_what_guards_cover(self, call: Arguments) -> bool:
        """Shape guards say nothing of dtypes, aliasing or classes; Dynamo has other guards for those."""
        if self.wrapped and self._inner_ranks(call) != self._inner_ranks(self.case.inputs):
            return False
        return all(
            replace(spec, sizes=old.sizes, strides=old.strides, offset=old.offset, values=old.values) == old
            for spec, old in zip(tensors_of(call), tensors_of(self.case.inputs), strict=True)
        )

    def _inner_ranks(self, call: Arguments) -> list[int] | None:
        with suppress(Skipped):
            return [t.dim() for _, t in addressed(ARGS, self.eager.untouched_inputs(call)) if torch.is_tensor(t)]
        return None

    def visit(self, call: Arguments) -> None:
        real, out = self.eager.run(call)
        symbols: dict[str, Any] = {}
        if self.env:
            inputs = self.eager.untouched_inputs(call)
            symbols = symbol_values(self.trace, inputs)
            if self.observation.has_unbacked:
                symbols |= unbacked_values(self.trace, inputs, out)
                # Only a run-time assert can reject an input on its data, and these paths insert none.
                if call != self.case.inputs and real.failure:
                    return
                if not real.failure:
                    self._check_assumptions(call, symbols)
        evaluated = {
            at: {k: _evaluate(v, symbols) for k, v in row.items()} for at, row in self.symbolic.properties.items()
        }
        self.observation.samples.append(
            Sample("trace", call, real, Outcome(properties=evaluated, structure=self.symbolic.structure))
        )
        if self.replays and not real.failure:
            self.replays -= 1
            # The graph works on inner tensors, of which autograd knows nothing.
            self.observation.samples.append(
                self.eager.sample("replay", call, self.trace.graph, with_backward=not self.wrapped)
            )

    def _check_assumptions(self, call: Arguments, symbols: dict[str, Any]) -> None:
        """Raises Skipped if the data breaks what torch assumes. What a custom fake kernel asserts has to hold."""
        for position, check in enumerate(runtime_asserts(self.env)):
            try:
                holds = as_python(check.expr)(symbols)
            except ArithmeticError:
                holds = False
            except NameError:
                # It matters only if the trace has put another size in the symbol's place.
                if check.expr.free_symbols & self.env.replacements.keys():
                    raise Skipped(Skip.UNKNOWN_SYMBOL) from None
                continue
            if holds:
                continue
            if not (step := _step_of_fake_kernel(self.case, check)):
                raise Skipped(Skip.BROKEN_ASSUMPTION)
            query = Query("runtime_assert(trace, {})", (position,))
            self.observation.answers.append(Answer(FALSE_ASSERT, query, (call, str(check.expr)), OUT.item(step)))


def _step_of_fake_kernel(case: Case, check: Any) -> str | None:
    """The step whose fake kernel, from outside torch, made the run-time assert."""
    frames = list(check.stack.summary())
    in_kernel = any(frame.filename.endswith(("_library/fake_impl.py", "torch/library.py")) for frame in frames)
    in_program = [frame for frame in frames if frame.filename.startswith(PROGRAM_FILE)]
    caller = next((frame for frame in reversed(frames) if not frame.filename.startswith(torch.__path__[0])), None)
    if not in_kernel or not in_program or caller in in_program:
        return None
    return step_at(case, in_program[0].lineno)


def _evaluate(value: Any, symbols: dict[str, Any]) -> Any:
    if isinstance(value, Address):
        return value
    try:
        return concrete(value, symbols)
    except (NameError, ArithmeticError):
        return Unknown
