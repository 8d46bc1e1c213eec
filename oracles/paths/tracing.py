"""Observing the fake, cached and proxy paths: trace once, then probe the trace at many inputs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from types import CodeType
from typing import Any

import torch

from shapefuzz.oracles import readers
from shapefuzz.oracles.failure import describe
from shapefuzz.oracles.observation import (
    Observation,
    Outcome,
    Reading,
    Sample,
    Unknown,
    addressed,
    outcome_of,
)
from shapefuzz.oracles.paths import variants
from shapefuzz.oracles.paths.behaviour import behaviours
from shapefuzz.oracles.paths.eager import BROKEN_ASSUMPTION, Eager, Unusable, needs_gradients
from shapefuzz.oracles.paths.pins import needless_pins
from shapefuzz.oracles.paths.probing import probes_for
from shapefuzz.oracles.paths.traced import Trace
from shapefuzz.strategies.case.source import argument_source, build_program
from shapefuzz.strategies.model import Arguments, Case, path_of, tensors_of

REPLAYS = 6


@lru_cache(4096)
def _compiled(expression: str) -> CodeType:
    return compile(expression, "<reading>", "eval")


def observe_trace(case: Case, variant: str, eager: Eager) -> Observation:
    observation = Observation(case, variant)
    wrapped = set(case.families) - {"parameter"}
    if wrapped and (path_of(variant) == "proxy" or variant in variants.WITHOUT_REAL_RUN):
        raise Unusable("subclasses are traced through the compile path")
    if "function" in wrapped:
        raise Unusable("outside Dynamo, a fake tensor does not keep a class that has only __torch_function__")
    if variant in variants.WITHOUT_REAL_RUN and needs_gradients(case.inputs):
        raise Unusable("autograd on cuda tensors needs a CUDA build")
    real = eager.outcome(case.inputs)
    program = build_program(case)
    leaked = readers.watch_pauses(program)
    mutated: list[bool] = []
    run = variants.start(variant, case, readers.watch_mutation(program, mutated), case.inputs)
    eager.announce("trace", case.inputs, ())
    try:
        trace = run()
    except Exception as error:
        observation.samples.append(Sample("trace", case.inputs, real, Outcome(describe(error, case))))
        return observation
    numbers = readers.numbers_in([trace.args, trace.out])
    if any(isinstance(number, torch.SymInt) and not hasattr(number.node, "expr") for number in numbers):
        raise Unusable("a jagged tensor keeps its real ragged size outside Dynamo")
    prober = _Prober(observation, trace, eager)
    observation.readings += [Reading("paused nodes", "leaked", leaked), *prober.readings()]
    prober.visit(case.inputs)
    observation.samples[0].got.mutated = mutated
    if trace.mode and not real.failure:
        observation.behaviours.update(behaviours(trace.mode.shape_env, trace.out))
        if not wrapped:
            prober.probe()
        if variant == "fake.symbolic":
            observation.readings += needless_pins(trace, eager)
    return observation


class _Prober:
    def __init__(self, observation: Observation, trace: Trace, eager: Eager) -> None:
        self.observation, self.trace, self.eager, self.case = observation, trace, eager, observation.case
        self.env: Any = trace.mode.shape_env if trace.mode else None
        self.symbolic = outcome_of(list(trace.args), trace.out, keep_data=False)
        self.replays = REPLAYS if hasattr(trace, "graph") else 0
        self.aliased = any(spec.alias_of or spec.same_as for spec in tensors_of(self.case.inputs))
        self.values = dict(addressed("out", trace.out))
        observation.has_unbacked = self.env is not None and readers.has_unbacked_symbols(self.env)
        named = {**trace.out, **{spec.name: arg for spec, arg in zip(self.case.inputs, trace.args, strict=True)}}
        observation.symbolic_steps = frozenset(name for name, value in named.items() if readers.has_symbols(value))

    def readings(self) -> Iterator[Reading]:
        if not self.env:
            return
        trace, inputs = self.trace, self.eager.untouched_inputs(self.case.inputs)
        scope = {**vars(readers), "trace": trace, "args": trace.args, "out": trace.out, "inputs": lambda: inputs}
        wanted = [("foreign nodes", "foreign_nodes(trace)", ""), ("sources", "wrong_sources(trace, inputs())", "")]
        # Not every release looks inside subclasses for the mode, and finding none is no wrong answer.
        if any(not spec.wrappers for spec in tensors_of(self.case.inputs)):
            wanted.append(("fake mode", "torch._guards.detect_fake_mode(args) is trace.mode", ""))
        for address, value in (*addressed("args", list(trace.args)), *self.values.items()):
            if readers.inner_tensors(value):
                wanted.append(("round trip", f"round_trips({address})", address))
                wanted.append(("python queries", f"queries_reaching_python({address})", address))
            elif address.startswith("args"):
                continue
            elif not isinstance(value, torch.Tensor):
                wanted.append(("range", f"value_range({address})", address))
            elif path_of(self.observation.variant) != "proxy":
                wanted.append(("input nodes", f"input_nodes(args, {address})", address))
                wanted.append(("expressions", f"expressions({address})", address))
            if self.observation.has_unbacked and isinstance(value, torch.Tensor) and not value.is_nested:
                wanted.append(("size ranges", f"[value_range(size) for size in {address}.shape]", address))
        for aspect, expression, subject in wanted:
            try:
                yield Reading(aspect, expression, eval(_compiled(expression), scope), subject)
            except Exception as error:
                yield Reading("unreadable", expression, describe(error, self.case), subject)

    def probe(self) -> None:
        trace, observation = self.trace, self.observation
        inputs = self.eager.untouched_inputs(self.case.inputs)
        try:
            text = readers.guard_code(trace)
            guards = compile(text, "<guards>", "eval")
            # Joining can change the meaning only of a guard with an operator that binds less than `and`.
            joined = readers.guards_expression(trace) if " or " in text or " if " in text else None
            accepted = readers.accepts(trace, guards, inputs)
        except Exception as error:
            observation.readings.append(Reading("unreadable", _ACCEPTS, describe(error, self.case)))
            return
        observation.readings.append(Reading("accepts example", _ACCEPTS, accepted))
        if observation.variant in variants.WITHOUT_REAL_RUN:
            return
        further = probes_for(self.case, trace, inputs, observation.has_unbacked) if self.eager.probing else None
        for call in filter(self._differs_only_in_what_guards_cover, further or self.case.probes):
            try:
                if self._accepts(guards, call):
                    self.visit(call)
                elif joined and not self.aliased and self._accepts(joined, call):
                    joined, expression = None, _accepts_at("guards_expression", call)
                    observation.readings.append(Reading("guards expression", expression, True))
            except Unusable:
                continue
            observation.probes += 1

    def _accepts(self, guards: Any, call: Arguments) -> bool:
        """Guards that run at the example may hold a part that only another input reaches, and that cannot run."""
        inputs = self.eager.untouched_inputs(call)
        try:
            return readers.accepts(self.trace, guards, inputs)
        except Exception as error:
            if not self.aliased and not self.observation.read("unreadable"):
                failure = describe(error, self.case)
                self.observation.readings.append(Reading("unreadable", _accepts_at("guard_code", call), failure))
            raise Unusable("the guards raise") from error

    def _differs_only_in_what_guards_cover(self, call: Arguments) -> bool:
        """Shape guards say nothing of dtypes, aliasing or classes; Dynamo has other guards for those."""
        return all(
            replace(spec, sizes=old.sizes, strides=old.strides, offset=old.offset, values=old.values) == old
            for spec, old in zip(tensors_of(call), tensors_of(self.case.inputs), strict=True)
        )

    def visit(self, call: Arguments) -> None:
        real, out = self.eager.run(call)
        symbols: dict[str, Any] = {}
        if self.env:
            inputs = self.eager.untouched_inputs(call)
            symbols = readers.symbol_values(self.trace, inputs)
            if self.observation.has_unbacked:
                symbols |= readers.unbacked_values(self.trace, inputs, out)
                # Only a run-time assert can reject an input on its data, and these paths insert none.
                if call != self.case.inputs and real.failure:
                    return
                if not real.failure and not self._assumptions_hold(symbols):
                    if call == self.case.inputs:
                        raise Unusable(BROKEN_ASSUMPTION)
                    return
        facts = {at: {k: _evaluate(v, symbols) for k, v in row.items()} for at, row in self.symbolic.facts.items()}
        self.observation.samples.append(Sample("trace", call, real, Outcome(facts=facts)))
        if self.replays and not real.failure:
            self.replays -= 1
            self.observation.samples.append(self.eager.sample("replay", call, self.trace.graph))

    def _assumptions_hold(self, symbols: dict[str, Any]) -> bool:
        assert self.env
        checks = [check.expr for checks in self.env.deferred_runtime_asserts.values() for check in checks]
        try:
            return all(readers.as_python(check)(symbols) for check in checks)
        except (NameError, ArithmeticError):
            return False


_ACCEPTS = "accepts(trace, guard_code(trace), inputs())"


def _accepts_at(guards: str, call: Arguments) -> str:
    return f"accepts(trace, {guards}(trace), [{', '.join(argument_source(spec, call) for spec in call)}])"


def _evaluate(value: Any, symbols: dict[str, Any]) -> Any:
    try:
        return readers.concrete(value, symbols)
    except (NameError, ArithmeticError):
        return Unknown
