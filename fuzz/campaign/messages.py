"""What workers send back."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from shapefuzz.aim.steering import Reached
from shapefuzz.oracles.finding import Finding
from shapefuzz.oracles.judge import ORACLES, Verdict
from shapefuzz.oracles.signature import Signature
from shapefuzz.reports.results import Counts
from shapefuzz.strategies.case.syntax import is_arithmetic, names_in, op_in
from shapefuzz.strategies.cells.cell import Cell
from shapefuzz.strategies.model import Case, Method, Scalar, method_of, path_of, tensors_of
from shapefuzz.triage.known.cases import KnownCase
from shapefuzz.triage.unreduced import UnreducedFinding

# The number of a profile's case, or a cell.
Item = int | Cell


@dataclass(frozen=True)
class Running:
    """What a death would be put down to. A cell has no `case` while that is built, which runs only eager."""

    item: Item | None
    case: Case | None = None


@dataclass(frozen=True)
class Settled:
    """For each path of a cell: the worst finding, or the reason for no verdict, or None if it agrees with eager."""

    cell: Cell
    outcomes: dict[str, Signature | str | None]


@dataclass(frozen=True)
class Done:
    """The last message about an item."""

    item: Item


@dataclass(frozen=True)
class Ran:
    """`arcs` are those that are new to the job. A `neighbour` has the name of its origin, and its own label."""

    digest: int
    counts: Counts
    unreduced_findings: tuple[UnreducedFinding, ...]
    arcs: frozenset[str] = frozenset()
    reached: Reached | None = None
    neighbour: tuple[str, str] | None = None


@dataclass(frozen=True)
class Elsewhere:
    """The reduced case of this finding does not get to the run's target."""

    id: str


@dataclass(frozen=True)
class Reproduced:
    """What known cases gave, by their keys, so that no other job has to run them."""

    findings: dict[str, tuple[Finding, ...]]


@dataclass(frozen=True)
class Rechecked:
    """`failing` is set if the case still fails as stated, and `known` if it is then that bug of the catalogue.

    `instead` is how the case fails now, if that is in another way.
    """

    id: str
    failing: tuple[KnownCase, Finding] | None = None
    known: str | None = None
    instead: UnreducedFinding | None = None


@dataclass(frozen=True)
class RanAgainst:
    """Under the interpreter of `--against`, the finding's script `passes`, `fails`, or meets another `error`."""

    id: str
    outcome: str


def statistics_of(profile: str, verdict: Verdict) -> Counts:
    case, observations = verdict.case, verdict.observations
    counts: Counts = Counter({("path", "real", "ran"): 1, ("kind", profile, "cases"): 1})
    counts["kind", profile, "steps"] = len(case.steps)
    ops = [(op_in(case, step.code), names_in(step.code)) for step in case.steps if not is_arithmetic(step.code)]
    compared: set[str] = set()
    for observation in observations:
        path = path_of(observation.variant.name)
        counts.update([("path", path, "ran"), ("variant", observation.variant.name)])
        counts["probes",] += observation.probes
        for sample in observation.samples:
            counts["outputs", "compared"] += len(sample.real.data.keys() & sample.got.data.keys())
            counts.update(("exempt output", m.exempt) for m in sample.mismatches.values() if m.exempt and not m.wrong)
        if observation.inconclusive:
            counts.update([("path", path, "inconclusive"), ("reason", path, observation.inconclusive)])
        else:
            counts.update(("oracle", name) for name, oracle in ORACLES.items() if oracle.applies(observation))
            if method_of(observation.variant.name) == Method.COMPILE:
                counts["backend", observation.variant.backend or case.backend] += 1
            # Where eager raises, only the errors are compared.
            if any(not sample.real.failure for sample in observation.samples):
                counts.update(("op by path", op, path) for op, _ in ops)
                compared |= observation.symbolic_steps
    counts.update(("op", op) for op, operands in ops if operands & compared)
    dynamic = any(isinstance(spec, Scalar) for spec in case.inputs) or any(
        kind != "static" and size > 1
        for s in tensors_of(case.inputs)
        for size, kind in zip(s.sizes, s.dims, strict=True)
    )
    reasons = [observation.inconclusive for observation in observations if observation.inconclusive]
    facts = {
        "verdict_on_every_path": not reasons,
        "empty_input": any(0 in spec.sizes for spec in tensors_of(case.inputs)),
        "dynamic_input": dynamic,
        "symbolic_output": dynamic and bool(compared & set(case.outputs)),
    }
    counts.update(("kind", profile, fact) for fact, holds in facts.items() if holds)
    built_inside = ("jagged",) if any(op == "nested_tensor_from_jagged" for op, _ in ops) else ()
    for family in {*case.families, *built_inside}:
        counts.update([("family", family, "cases")])
        counts.update([("family reason", family, reasons[0]) if reasons else ("family", family, "verdict")])
    return counts


def outcomes_of(verdict: Verdict, first: Sequence[UnreducedFinding]) -> dict[str, Signature | str | None]:
    """A path that repeats what a lower one gets wrong has that one's finding."""
    outcomes: dict[str, Signature | str | None] = {}
    signatures = sorted((unreduced.signature for unreduced in first), key=lambda signature: signature.severity.rank)
    for path in dict.fromkeys(map(path_of, verdict.case.variants)):
        reasons = [o.inconclusive for o in verdict.observations if path_of(o.variant.name) == path]
        if any(finding.path == path for finding in verdict.findings):
            outcomes[path] = next((own for own in signatures if own.path == path), signatures[0])
        else:
            outcomes[path] = reasons[0] if all(reasons) else None
    return outcomes
