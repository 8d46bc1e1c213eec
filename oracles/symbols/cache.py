"""cache: a run with the dispatch cache on agrees with the same run with it off."""

from collections.abc import Iterator
from dataclasses import replace

from shapefuzz.oracles.compare import (
    Oracle,
    alias_differences,
    differences,
    from_answer,
    from_crash,
    from_difference,
    side_of,
)
from shapefuzz.oracles.execute.tracing import LiveTrace
from shapefuzz.oracles.finding import Finding, Severity
from shapefuzz.oracles.observation import Answer, Observation
from shapefuzz.oracles.properties import (
    METADATA,
    Property,
    PropertyName,
)
from shapefuzz.oracles.readers.symbols import expressions


def paired_answers(observation: Observation, property_name: str) -> Iterator[tuple[Answer, Answer]]:
    """Each answer with the cache off, and the same one with it on."""
    if observation.control and observation.variant.cache_off:
        on = {answer.query: answer for answer in observation.read(property_name)}
        yield from ((off, on[off.query]) for off in observation.control.read(property_name) if off.query in on)


def against_control(oracle: str, observation: Observation, off: Answer, on: Answer, holds: str) -> Finding:
    assert observation.control
    finding = from_answer(oracle, observation, on, off.value, Severity.COSMETIC)
    expected = side_of(observation.control, observation.control.samples[0], off.query)
    return replace(finding, comparison=replace(finding.comparison, expected=expected, holds=holds))


EXPRESSIONS = Property("expressions", expressions, oracle="cache")


def ask(live: LiveTrace) -> None:
    for address in () if live.observation.variant.makes_graph else live.plain_results():
        live.ask(EXPRESSIONS, address, subject=address)


def check(observation: Observation) -> Iterator[Finding]:
    control = observation.control
    if not control or not observation.variant.cache_off:
        return
    without_cache = {sample.call: sample for sample in control.samples}
    for sample in observation.samples:
        off = without_cache.get(sample.call)
        if off is None or off.got.failure or sample.real.failure:
            continue
        if sample.got.failure and not sample.got.failure.skip:
            sides = side_of(observation, sample), side_of(control, off)
            yield from_crash("cache", observation, sides[0], sample.got.failure, sides[1])
        found = [*differences(off.got, sample.got, (*METADATA, "value")), *alias_differences(off.got, sample.got)]
        for difference in found:
            expected = side_of(
                control, off, difference.query, evaluate=difference.property_name != PropertyName.STORAGE
            )
            yield from_difference("cache", observation, sample, difference, expected)
    # A second run names its unbacked symbols afresh.
    for without, with_cache in () if observation.has_unbacked else paired_answers(observation, EXPRESSIONS.name):
        if without.value != with_cache.value:
            yield against_control("cache", observation, without, with_cache, "expected == actual")


ORACLE = Oracle("cache", check, ask, applies=lambda observation: bool(observation.variant.cache_off))
