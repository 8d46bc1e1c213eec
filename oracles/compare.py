"""What the oracles share: the differences between two outcomes, and turning one into a Finding."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from shapefuzz.oracles.failure import Failure
from shapefuzz.oracles.finding import Comparison, Finding, Severity, Side
from shapefuzz.oracles.observation import (
    PLUGIN_FACTS,
    TENSOR_FACTS,
    Observation,
    Outcome,
    Reading,
    Sample,
    Unknown,
    name_at,
)
from shapefuzz.oracles.paths.variants import WITHOUT_REAL_RUN, is_symbolic
from shapefuzz.strategies.case.syntax import ancestors, mutates

METADATA = tuple(TENSOR_FACTS)
SHAPE = ("dtype", "size")

# Which oracle an exception belongs to; any other is the `errors` oracle's.
_OWNERS = {
    "identity": r"is not tracked with proxy",
    "unbacked": r"PendingUnbackedSymbolNotFound|_compute_unbacked_bindings|_set_unbacked_bindings",
    "sources": r"^SyntaxError|<ephemeral|doesn't match mode|produce_guards|issue_guard|Mixing fake modes",
    "guards": r"Guard failed|Expected input at",
}


@dataclass(frozen=True)
class Difference:
    address: str
    aspect: str
    reading: str
    expected: Any
    actual: Any
    severity: Severity = Severity.WRONG


def real_samples(observation: Observation, *stages: str) -> list[Sample]:
    """The samples that have an eager run to be judged by."""
    usable = observation.variant not in WITHOUT_REAL_RUN
    return [sample for sample in observation.samples if usable and sample.stage in stages]


def is_inner(address: str) -> bool:
    return "." in address


def differences(expected: Outcome, actual: Outcome, aspects: Sequence[str]) -> Iterator[Difference]:
    """At each output, the first of `aspects` that differs in earnest, or else one that differs cosmetically."""
    if expected.failure or actual.failure:
        return
    if "size" in aspects:
        yield from _missing_outputs(expected, actual)
    for address, wanted in expected.facts.items():
        got = actual.facts.get(address)
        if got is None or got == wanted or address.startswith("args"):
            continue
        compared = SHAPE if name_at(address) == "gradients" else aspects
        found = [d for aspect in compared if aspect in aspects and (d := _difference(address, aspect, wanted, got))]
        if found:
            yield min(found, key=lambda difference: difference.severity.rank)


def _missing_outputs(expected: Outcome, actual: Outcome) -> Iterator[Difference]:
    for address in sorted(expected.facts.keys() ^ actual.facts.keys()):
        if (parent := re.fullmatch(r"(out\['(?!gradients)\w+'\])\[\d+\]", address)) and not is_inner(address):
            counts = [
                sum(bool(re.fullmatch(re.escape(parent[1]) + r"\[\d+\]", at)) for at in side.facts)
                for side in (expected, actual)
            ]
            if all(counts):
                yield Difference(address, "outputs", f"len({parent[1]})", counts[0], counts[1])
                return


def _difference(address: str, aspect: str, wanted: dict[str, Any], got: dict[str, Any]) -> Difference | None:
    a, b = wanted.get(aspect, Unknown), got.get(aspect, Unknown)
    if a is Unknown or b is Unknown or a == b:
        return None
    if aspect == "value":
        same = math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-12) or (math.isnan(a) and math.isnan(b))
        return None if same else Difference(address, aspect, address, a, b)
    difference = Difference(address, aspect, (TENSOR_FACTS | PLUGIN_FACTS)[aspect].format(address), a, b)
    sizes = wanted["size"]
    if (
        aspect not in ("stride", "storage_offset")
        or sizes is Unknown
        or len(sizes) != len(got["stride"] if aspect == "stride" else sizes)
    ):
        return difference
    if 0 in sizes:
        return replace(difference, severity=Severity.COSMETIC)
    if aspect == "stride" and 1 in sizes:
        dims = [dim for dim, size in enumerate(sizes) if size != 1]
        a, b = (tuple(strides[dim] for dim in dims) for strides in (a, b))
        if a == b:
            return replace(difference, severity=Severity.COSMETIC)
        return Difference(address, aspect, f"tuple({address}.stride(dim) for dim in {dims})", a, b)
    return difference


def alias_differences(expected: Outcome, actual: Outcome) -> Iterator[Difference]:
    for address, wanted in expected.facts.items():
        first, got = wanted.get("storage"), actual.facts.get(address, {}).get("storage")
        if first != got and first and got and name_at(address) not in (None, "gradients"):
            shares = first != address
            other = first if shares else got
            if other in expected.facts and other in actual.facts:
                yield Difference(address, "storage", f"same_storage({address}, {other})", shares, not shares)
                return


def side_of(observation: Observation, sample: Sample, reading: str = "None", evaluate: bool = False) -> Side:
    symbols = None
    if evaluate and sample.stage == "trace" and (is_symbolic(observation.variant) or observation.has_unbacked):
        symbols = "unbacked" if observation.has_unbacked else "backed"
    return Side(sample.stage, observation.variant, sample.call, reading, sample.earlier, symbols, sample.backward)


def eager_side(sample: Sample, reading: str = "None") -> Side:
    return Side("eager", "real", sample.call, reading, backward=sample.backward)


def step_of(observation: Observation, address: str) -> str | None:
    """The step behind an address. Inputs are put down to the first step that mutates; gradients to the last."""
    steps, name = observation.case.steps, name_at(address)
    if name == "gradients":
        return steps[-1].name
    if name is None:
        return next((step.name for step in steps if mutates(step.code)), None)
    # A value that a later step resizes or restrides is that step's doing.
    reshaping = rf"out={name}\)|^{name}\.(transpose|unsqueeze|squeeze|resize)_\("
    return next((step.name for step in reversed(steps) if re.search(reshaping, step.code)), name)


def from_difference(
    oracle: str, observation: Observation, sample: Sample, difference: Difference, expected: Side | None = None
) -> Finding:
    symbolic = difference.aspect in ("size", "stride", "storage_offset", "value", *PLUGIN_FACTS)
    comparison = Comparison(
        expected or eager_side(sample, difference.reading), side_of(observation, sample, difference.reading, symbolic)
    )
    prefix = "gradient " if name_at(difference.address) == "gradients" else ""
    step = step_of(observation, difference.address)
    shown = str(difference.expected), str(difference.actual)
    return Finding(
        oracle, observation.variant, difference.severity, prefix + difference.aspect, step, *shown, comparison
    )


def from_reading(oracle: str, observation: Observation, reading: Reading, expected: Any, severity: Severity) -> Finding:
    comparison = Comparison(repr(expected), side_of(observation, observation.samples[0], reading.expression))
    shown = str(expected), str(reading.value)
    return Finding(oracle, observation.variant, severity, reading.aspect, name_at(reading.subject), *shown, comparison)


def owner_of(failure: Failure) -> str:
    text = f"{failure.kind} {failure.message} {' '.join(f'_{name}' for name in sorted(failure.frames))}"
    return next((oracle for oracle, pattern in _OWNERS.items() if re.search(pattern, text)), "errors")


def from_crash(oracle: str, observation: Observation, actual: Side, failure: Failure, expected: Side | str) -> Finding:
    raises = f"raises {failure.raised}"
    return Finding(
        oracle, observation.variant, Severity.CRASH, "error", failure.step, "returns", raises,
        Comparison(expected, actual, attempt=True),
        cause=failure.cause,
        gist=failure.gist,
        deliberate=failure.deliberate,
        general=failure.general,
        detail=f"{failure.kind}: {failure.message}",
    )  # fmt: skip


def crashes(oracle: str, observation: Observation) -> Iterator[Finding]:
    """The exceptions that are this oracle's, raised where eager works."""
    for sample in real_samples(observation, "trace", "replay", "call"):
        failure = sample.got.failure
        if failure and not failure.refusal and not sample.real.failure and owner_of(failure) == oracle:
            yield from_crash(oracle, observation, side_of(observation, sample), failure, eager_side(sample))
    for reading in observation.read("unreadable"):
        sample, failure = observation.samples[0], reading.value
        owner = owner_of(failure)
        if owner == "errors":
            owner = (
                "arithmetic" if "value_range" in reading.expression else "subclass" if reading.subject else "sources"
            )
        if owner == oracle and not failure.refusal and not sample.real.failure:
            actual = side_of(observation, sample, reading.expression)
            yield from_crash(oracle, observation, actual, replace(failure, step=name_at(reading.subject)), "'returns'")


def leniency(oracle: str, observation: Observation, sample: Sample) -> Iterator[Finding]:
    failure, case = sample.real.failure, observation.case
    if not failure or sample.got.failure or failure.unforeseeable:
        return
    checks = [step.name for step in case.steps if "_check(" in step.code]
    # A compiler may drop a step whose result nothing uses, and with it the error.
    if sample.stage == "call" and failure.step not in ancestors(case.steps, [*case.outputs, *checks]):
        return
    yield Finding(
        oracle, observation.variant, Severity.LENIENT, "error", failure.step, f"raises {failure.raised}", "returns",
        Comparison(eager_side(sample), side_of(observation, sample), "actual != 'returns'", attempt=True),
        gist=failure.gist,
        detail=f"eager: {failure.kind}: {failure.message}",
    )  # fmt: skip
