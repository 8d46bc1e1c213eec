"""guards: they accept the example, and wherever else they accept, the trace is right there too."""

from collections.abc import Iterator
from dataclasses import replace

from shapefuzz.oracles.compare import Oracle, crashes, differences, from_answer, from_difference, leniency, real_samples
from shapefuzz.oracles.execute.tracing import ACCEPTS_EXAMPLE, JOINED_GUARDS_ACCEPT
from shapefuzz.oracles.finding import Finding, Severity
from shapefuzz.oracles.observation import Observation
from shapefuzz.oracles.results.values import value_findings
from shapefuzz.oracles.symbols.unbacked import failed_a_check


def check(observation: Observation) -> Iterator[Finding]:
    yield from crashes("guards", observation)
    for answer in observation.read(ACCEPTS_EXAMPLE.name):
        if not answer.value:
            yield from_answer("guards", observation, answer, True, Severity.CRASH)
    for answer in observation.read(JOINED_GUARDS_ACCEPT.name):
        finding = from_answer("guards", observation, answer, False, Severity.WRONG)
        yield replace(finding, detail="produce_guards_expression accepts an input that one of its guards rejects.")
    for answer in observation.read("guard location"):
        finding = from_answer("guards", observation, answer, "a line that uses the guarded input", Severity.COSMETIC)
        yield replace(finding, comparison=replace(finding.comparison, holds=f"actual != {answer.value!r}"))
    for sample in real_samples(observation, "trace", "call")[1:]:
        for difference in differences(sample.real, sample.got, observation.variant.promises):
            if not difference.address.inner:
                yield from_difference("guards", observation, sample, difference)
        if not failed_a_check(observation, sample):
            yield from leniency("guards", observation, sample)
        if sample.tests_guards:
            yield from value_findings("guards", observation, sample)


ORACLE = Oracle("guards", check)
