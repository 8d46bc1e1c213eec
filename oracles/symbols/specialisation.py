"""specialisation: no dynamic dim becomes a constant, and nothing recompiles, where a control shows no need."""

import re
from collections.abc import Iterator
from dataclasses import replace

from shapefuzz.oracles.compare import Oracle, eager_side, from_answer, from_crash, side_of
from shapefuzz.oracles.execute.calling import observe_compile
from shapefuzz.oracles.execute.eager import Eager
from shapefuzz.oracles.execute.tracing import LiveTrace
from shapefuzz.oracles.failure import describe
from shapefuzz.oracles.finding import Comparison, Finding, Severity
from shapefuzz.oracles.observation import Observation, Sample
from shapefuzz.oracles.properties import ARGS, OUT, Property
from shapefuzz.oracles.readers.symbols import Trace, has_symbols
from shapefuzz.oracles.skips import Skip, Skipped
from shapefuzz.oracles.variant import Variant
from shapefuzz.strategies.case.source import build_program
from shapefuzz.strategies.case.syntax import PYTHON, callees_in, is_arithmetic, op_name
from shapefuzz.strategies.generate.probes import grown
from shapefuzz.strategies.input_kinds.layout import with_size
from shapefuzz.strategies.model import Arguments, Case, Input, Method, method_of

Place = tuple[int, int]  # The position of an argument, and one of its dims.
_NEEDLESS = "A dynamic dim has become a constant, though eager takes other sizes."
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


def _much_larger(eager: Eager, size: int) -> Arguments | None:
    """The example with this size five times as large, if the program takes other sizes alike and never computes one."""
    case = eager.case
    if any(
        is_arithmetic(step.code) or op_name(step.code) == PYTHON or "cond" in callees_in(step.code)
        for step in case.steps
    ):
        return None
    every_value = Eager(replace(case, outputs=tuple(step.name for step in case.steps)), admits=eager.admits)
    others = [with_size(case.inputs, size, factor * size) for factor in (2, 3, 5)]
    try:
        outcomes = [every_value.outcome(call) for call in (case.inputs, *others)]
    except Skipped:
        return None
    alike = all(
        not outcome.failure and outcome.properties.keys() == outcomes[0].properties.keys() for outcome in outcomes
    )
    return others[-1] if alike and others[-1] != case.inputs else None


def ask(live: LiveTrace) -> None:
    """Finds a dim that became a constant though eager takes other sizes, and that does so at a larger one too."""
    case, variant = live.case, live.observation.variant
    if not variant.keeps_sizes_symbolic or live.eager.outcome(case.inputs).failure:
        return
    places = {size: place for place, size in reversed(_specialised(case.inputs, live.trace).items())}
    for size, (position, dim) in places.items():
        larger = _much_larger(live.eager, size)
        if larger and (step := _step_that_specialises(variant, case, larger, (position, dim))):
            live.ask(SPECIALISED, ARGS.item(position), dim, subject=OUT.item(step))
            return


def _constant_in(sample: Sample) -> int | None:
    """The size at which Dynamo says that a dim marked as dynamic has been specialised."""
    failure = sample.got.failure
    found = failure and failure.skip == Skip.CONSTRAINS_DIM and re.search(r"a constant \((\d+)\)", failure.message)
    return int(found[1]) if found else None


def _refused_marks(observation: Observation) -> Iterator[Finding]:
    """The same test for `mark_dynamic`, where Dynamo raises rather than specialise."""
    case, sample = observation.case, observation.samples[0]
    size = None if sample.real.failure or case.families else _constant_in(sample)
    if size and (larger := _much_larger(Eager(case, admits=observation.admits), size)):
        grown_case = case.with_calls([larger])
        if _constant_in(observe_compile(grown_case, observation.variant, Eager(grown_case)).samples[0]) == 5 * size:
            comparison = Comparison(eager_side(sample), side_of(observation, sample), attempt=True)
            yield Finding(
                "specialisation", observation.variant.name, Severity.SPECIALISES, SPECIALISED.name, None, "returns",
                "raises ConstraintViolationError", comparison, detail=_NEEDLESS,
            )  # fmt: skip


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
        yield replace(finding, detail=_NEEDLESS)
    control = observation.control
    if method_of(observation.variant.name) != Method.COMPILE:
        return
    yield from _refused_marks(observation)
    if not control:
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
