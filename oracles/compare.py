"""The Oracle, and what all oracles share: the differences between two runs, and the Finding for each."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from shapefuzz.oracles.execute.tracing import Asking
from shapefuzz.oracles.facts.contents import Has, contents_of
from shapefuzz.oracles.facts.steps import facts_of
from shapefuzz.oracles.failure import Failure
from shapefuzz.oracles.finding import Comparison, Finding, Severity, Side
from shapefuzz.oracles.observation import (
    Answer,
    Observation,
    Outcome,
    Sample,
    Unknown,
)
from shapefuzz.oracles.properties import (
    GRADIENTS,
    METADATA,
    OUT,
    SHAPE,
    TENSOR_PROPERTIES,
    Address,
    PropertyName,
    Query,
)
from shapefuzz.strategies.case.syntax import ancestors, callees_in
from shapefuzz.strategies.model import Case, tensors_of

# Which oracle an exception belongs to; any other is the `errors` oracle's.
_OWNERS = {
    "identity": r"is not tracked with proxy",
    "unbacked": r"PendingUnbackedSymbolNotFound|_compute_unbacked_bindings|_set_unbacked_bindings",
    "sources": r"^SyntaxError|<ephemeral|doesn't match mode|produce_guards|issue_guard|Mixing fake modes",
    "guards": r"Guard failed|Expected input at",
}


@dataclass(frozen=True)
class Oracle:
    """`check` judges one observation. `ask`, if given, first reads off a trace what `check` needs.

    `applies` says whether an observation has anything for it to judge. An oracle that a user names has to meet one.
    """

    name: str
    check: Callable[[Observation], Iterable[Finding]]
    ask: Asking | None = None
    applies: Callable[[Observation], bool] = lambda observation: True


@dataclass(frozen=True)
class Difference:
    address: Address
    property_name: str
    query: Query | Address
    expected: Any
    actual: Any
    severity: Severity = Severity.WRONG


def real_samples(observation: Observation, *stages: str) -> list[Sample]:
    """The samples that have an eager run to be judged by."""
    usable = observation.variant.has_real_run
    return [sample for sample in observation.samples if usable and sample.stage in stages]


def fixes_inner_sizes(observation: Observation) -> bool:
    """How a padded or packed class stores a result depends on the ops used, which any but a static trace may change."""
    traits = {value for spec in tensors_of(observation.case.inputs) for w in spec.wrappers for _, value in w.traits}
    return observation.variant.same_ops or not traits & {"padded", "packed"}


def differences(expected: Outcome, actual: Outcome, property_names: Sequence[str]) -> Iterator[Difference]:
    """At each output, the first of `property_names` that differs in earnest, or else one that differs cosmetically."""
    if expected.failure or actual.failure:
        return
    malformed = {} if expected.structure == actual.structure else dict(_structure_differences(expected, actual))
    if "size" in property_names:
        yield from malformed.values()
    for address, wanted in expected.properties.items():
        got = actual.properties.get(address)
        if got is None or got == wanted or not address.step or address.step in malformed:
            continue
        compared = SHAPE if address.step == GRADIENTS else property_names
        found = [
            d
            for property_name in compared
            if property_name in property_names and (d := _difference(address, property_name, wanted, got))
        ]
        if found:
            yield min(found, key=lambda difference: difference.severity.rank)


def _structure_differences(expected: Outcome, actual: Outcome) -> Iterator[tuple[str, Difference]]:
    for name in {**expected.structure, **actual.structure}:
        address, wanted, got = OUT.item(name), expected.structure.get(name), actual.structure.get(name)
        # Gradients that come or go do so because of a result's `requires_grad`, which is compared in its own right.
        if wanted == got or (name == GRADIENTS and None in (wanted, got)):
            continue
        if wanted is None or got is None:
            yield name, Difference(address, "outputs", Query("{} in out", (name,)), got is None, wanted is None)
        elif isinstance(wanted, list) and isinstance(got, list) and len(wanted) != len(got):
            yield name, Difference(address, "outputs", Query("len({})", (address,)), len(wanted), len(got))
        else:
            yield name, Difference(address, "structure", Query("structure({})", (address,)), wanted, got)


def _difference(address: Address, property_name: str, wanted: dict[str, Any], got: dict[str, Any]) -> Difference | None:
    a, b = wanted.get(property_name, Unknown), got.get(property_name, Unknown)
    if a is Unknown or b is Unknown or a == b:
        return None
    if property_name == PropertyName.VALUE:
        both_nan = a != a and b != b
        same = isinstance(a, float) and (both_nan or math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-12))
        return None if same else Difference(address, property_name, address, a, b)
    difference = Difference(address, property_name, TENSOR_PROPERTIES[property_name].of(address), a, b)
    sizes = wanted["size"]
    if (
        property_name not in (PropertyName.STRIDE, PropertyName.STORAGE_OFFSET)
        or sizes is Unknown
        or len(sizes) != len(got["stride"] if property_name == PropertyName.STRIDE else sizes)
    ):
        return difference
    if 0 in sizes:
        return replace(difference, severity=Severity.COSMETIC)
    if property_name == PropertyName.STRIDE and 1 in sizes:
        dims = [dim for dim, size in enumerate(sizes) if size != 1]
        a, b = (tuple(strides[dim] for dim in dims) for strides in (a, b))
        if a == b:
            return replace(difference, severity=Severity.COSMETIC)
        return Difference(
            address, property_name, Query("tuple({}.stride(dim) for dim in {})", (address, tuple(dims))), a, b
        )
    return difference


def alias_differences(expected: Outcome, actual: Outcome) -> Iterator[Difference]:
    for address, wanted in expected.properties.items():
        first, got = wanted.get("storage"), actual.properties.get(address, {}).get("storage")
        if first != got and first and got and address.step not in (None, GRADIENTS):
            shares = first != address
            other = first if shares else got
            if other in expected.properties and other in actual.properties:
                yield Difference(
                    address, "storage", Query("same_storage({}, {})", (address, other)), shares, not shares
                )
                return


def side_of(
    observation: Observation, sample: Sample, query: Query | Address | None = None, evaluate: bool = False
) -> Side:
    symbols = None
    if evaluate and sample.stage == "trace" and (observation.variant.symbolic or observation.has_unbacked):
        symbols = "unbacked" if observation.has_unbacked else "backed"
    return Side(sample.stage, observation.variant.name, sample.call, query, sample.earlier, symbols, sample.backward)


def eager_side(sample: Sample, query: Query | Address | None = None) -> Side:
    return Side("eager", "real", sample.call, query, backward=sample.backward)


def step_of(case: Case, address: Address) -> str | None:
    """The step behind an address: for an input the first that writes to it, and for a result the last that reshapes it.

    A gradient comes from every result that has one. The last of those stands for it until triage tries them in turn.
    """
    facts, name = facts_of(case), address.step
    if name == GRADIENTS:
        results = (step for step in reversed(facts) if step in case.outputs and facts[step].differentiable)
        return next(results, case.steps[-1].name)
    if name is None:
        written = case.inputs[int(address.keys[0])].name
        writers = [step for step in facts if written in facts[step].writes] or [s for s in facts if facts[s].writes]
        return next(iter(writers), None)
    return next((step for step in reversed(facts) if name in facts[step].reshapes), name)


def from_difference(
    oracle: str, observation: Observation, sample: Sample, difference: Difference, expected: Side | None = None
) -> Finding:
    of_plugins = TENSOR_PROPERTIES.keys() - METADATA
    symbolic = difference.property_name in (
        PropertyName.SIZE,
        PropertyName.STRIDE,
        PropertyName.STORAGE_OFFSET,
        PropertyName.VALUE,
        *of_plugins,
    )
    comparison = Comparison(
        expected or eager_side(sample, difference.query), side_of(observation, sample, difference.query, symbolic)
    )
    prefix = "gradient " if difference.address.step == GRADIENTS else ""
    step = step_of(observation.case, difference.address)
    shown = str(difference.expected), str(difference.actual)
    return Finding(
        oracle,
        observation.variant.name,
        difference.severity,
        prefix + difference.property_name,
        step,
        *shown,
        comparison,
    )


def from_answer(oracle: str, observation: Observation, answer: Answer, expected: Any, severity: Severity) -> Finding:
    comparison = Comparison(repr(expected), side_of(observation, observation.samples[0], answer.query))
    step, shown = answer.subject.step if answer.subject else None, (str(expected), str(answer.value))
    return Finding(oracle, observation.variant.name, severity, answer.property_name, step, *shown, comparison)


def owner_of(failure: Failure) -> str:
    text = f"{failure.kind} {failure.message} {' '.join(f'_{name}' for name in sorted(failure.frames))}"
    return next((oracle for oracle, pattern in _OWNERS.items() if re.search(pattern, text)), "errors")


def from_crash(oracle: str, observation: Observation, actual: Side, failure: Failure, expected: Side | str) -> Finding:
    # Without `fullgraph`, a user would see a graph break as a slower program and no error.
    severity, what = (Severity.SPECIALISES, "graph break") if failure.graph_break else (Severity.CRASH, "error")
    return Finding(
        oracle, observation.variant.name, severity, what, failure.step, "returns", f"raises {failure.raised}",
        Comparison(expected, actual, attempt=True),
        raise_site=failure.raise_site,
        message=failure.short_message,
        deliberate=failure.deliberate,
        general=failure.general,
        detail=f"{failure.kind}: {failure.message}"
    )  # fmt: skip


def crashes(oracle: str, observation: Observation) -> Iterator[Finding]:
    """The exceptions that are this oracle's, raised where eager works."""
    for sample in real_samples(observation, "trace", "replay", "call"):
        failure = sample.got.failure
        if failure and not failure.skip and not sample.real.failure and owner_of(failure) == oracle:
            yield from_crash(oracle, observation, side_of(observation, sample), failure, eager_side(sample))
    for unanswered in observation.unanswered:
        sample, failure, subject = observation.samples[0], unanswered.failure, unanswered.query.subject
        owner = unanswered.oracle if owner_of(failure) == "errors" else owner_of(failure)
        if owner == oracle and not failure.skip and not sample.real.failure:
            actual, failure = (
                side_of(observation, sample, unanswered.query),
                replace(failure, step=subject.step if subject else None),
            )
            yield from_crash(oracle, observation, actual, failure, "'returns'")


def leniency(oracle: str, observation: Observation, sample: Sample) -> Iterator[Finding]:
    failure, case = sample.real.failure, observation.case
    if not failure or sample.got.failure or failure.skip:
        return
    # A trace has no data, so it leaves a check of data for run time.
    if sample.stage == "trace" and "_check" in failure.frames and Has.DATA in contents_of(case, sample.call):
        return
    checks = [step.name for step in case.steps if "_check" in callees_in(step.code)]
    # A compiler may drop a step whose result nothing uses, and with it the error.
    if sample.stage == "call" and failure.step not in ancestors(case.steps, [*case.outputs, *checks]):
        return
    yield Finding(
        oracle, observation.variant.name, Severity.LENIENT, "error", failure.step,
        f"raises {failure.raised}", "returns",
        Comparison(eager_side(sample), side_of(observation, sample), "actual != 'returns'", attempt=True),
        message=failure.short_message,
        detail=f"eager: {failure.kind}: {failure.message}"
    )  # fmt: skip
