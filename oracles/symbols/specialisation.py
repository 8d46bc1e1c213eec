"""specialisation: no dynamic dim becomes a constant, and nothing recompiles, where a control shows no need."""

from collections.abc import Iterator
from dataclasses import replace

from shapefuzz.oracles.compare import Oracle, from_answer, from_crash, side_of
from shapefuzz.oracles.execute.eager import Eager
from shapefuzz.oracles.execute.tracing import LiveTrace
from shapefuzz.oracles.failure import describe
from shapefuzz.oracles.finding import Comparison, Finding, Severity
from shapefuzz.oracles.observation import Observation
from shapefuzz.oracles.properties import ARGS, OUT, Property
from shapefuzz.oracles.readers import Trace, has_symbols
from shapefuzz.oracles.skips import Skipped
from shapefuzz.oracles.variant import Variant
from shapefuzz.strategies.case.source import build_program
from shapefuzz.strategies.case.syntax import is_arithmetic
from shapefuzz.strategies.generate.probes import grown
from shapefuzz.strategies.input_kinds.layout import with_size
from shapefuzz.strategies.model import Arguments, Case, Input, Method, method_of

Place = tuple[int, int]  # The position of an argument, and one of its dims.
SPECIALISED = Property(
    "pinned",
    lambda tensor, dim: "a symbol" if has_symbols(tensor.size(dim)) else "a constant",
    "'a symbol' if has_symbols({}.size({})) else 'a constant'",
)


def _specialised(call: Arguments, trace: Trace) -> dict[Place, int]:
    return {
        (position, dim): size
        for position, spec in enumerate(call)
        if isinstance(spec, Input)
        for dim, (size, kind) in enumerate(zip(spec.sizes, spec.dims, strict=True))
        if kind != "static" and size > 1 and not has_symbols(trace.args[position].size(dim))
    }


def ask(live: LiveTrace) -> None:
    """Finds a dim that became a constant though eager takes three other sizes, and that does so at those too."""
    case, trace, eager, variant = live.case, live.trace, live.eager, live.observation.variant
    if not variant.keeps_sizes_symbolic or eager.outcome(case.inputs).failure:
        return
    if any(is_arithmetic(step.code) or "torch.cond" in step.code for step in case.steps):
        return
    every_value = Eager(replace(case, outputs=tuple(step.name for step in case.steps)), admits=eager.admits)
    places = {size: place for place, size in reversed(_specialised(case.inputs, trace).items())}
    for size, (position, dim) in places.items():
        others = [with_size(case.inputs, size, factor * size) for factor in (2, 3, 5)]
        try:
            outcomes = [every_value.outcome(call) for call in (case.inputs, *others)]
        except Skipped:
            continue
        alike = all(
            not outcome.failure and outcome.properties.keys() == outcomes[0].properties.keys() for outcome in outcomes
        )
        if alike and (step := _step_that_specialises(variant, case, others[-1], (position, dim))):
            live.ask(SPECIALISED, ARGS.item(position), dim, subject=OUT.item(step))
            return


def _step_that_specialises(variant: Variant, case: Case, call: Arguments, place: Place) -> str | None:
    for count, step in enumerate(case.steps, start=1):
        prefix = replace(case, steps=case.steps[:count], outputs=())
        try:
            trace = variant.prepare(prefix, build_program(prefix), call)()
        except Exception as error:
            describe(error, prefix)
            return None
        if place in _specialised(call, trace):
            return step.name
    return None


def _same_regime(earlier: Arguments, later: Arguments) -> bool:
    """Sizes that are large and grow by a multiple of 12 shard and pack alike, so they need no new graph."""
    small = any(1 < size < 6 for spec in earlier for size in getattr(spec, "sizes", ()) if earlier != later)
    return not small and any(later == grown(earlier, by) for by in (12, 24, 36))


def check(observation: Observation) -> Iterator[Finding]:
    for answer in observation.read(SPECIALISED.name):
        finding = from_answer("specialisation", observation, answer, "a symbol", Severity.SPECIALISES)
        yield replace(finding, detail="A dynamic dim has become a constant, though eager takes other sizes.")
    control = observation.control
    if not control or method_of(observation.variant.name) != Method.COMPILE:
        return
    counts = zip(observation.read("compilations"), control.read("compilations"), strict=False)
    before = plain_before = 0
    for sample, plain, (count, plain_count) in zip(observation.samples, control.samples, counts, strict=False):
        if plain.got.failure or sample.real.failure:
            return
        sides = side_of(control, plain, count.query), side_of(observation, sample, count.query)
        failure = sample.got.failure
        if failure and failure.kind == "ConstraintViolationError" and "specialized" in failure.message:
            finding = from_crash("specialisation", observation, sides[1], failure, sides[0])
            yield replace(finding, severity=Severity.SPECIALISES)
        needless = plain_count.value == plain_before and any(_same_regime(e, sample.call) for e in sample.earlier)
        if needless and not failure and count.value > before:
            yield Finding(
                "specialisation", observation.variant.name, Severity.SPECIALISES, "compilations", None,
                str(plain_count.value), str(count.value), Comparison(*sides, holds=f"actual <= {before}"),
                detail="The last call compiles again, where plain tensors reuse the graph.",
            )  # fmt: skip
        before, plain_before = count.value, plain_count.value


ORACLE = Oracle("specialisation", check, ask)
