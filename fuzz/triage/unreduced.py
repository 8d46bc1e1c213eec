"""A finding as a worker first meets it, before triage."""

from dataclasses import dataclass, replace
from typing import Any

from shapefuzz.oracles.finding import Finding
from shapefuzz.oracles.signature import Signature, traits_of
from shapefuzz.strategies.case.codec import to_json
from shapefuzz.strategies.case.syntax import mutates
from shapefuzz.strategies.model import ALL_VARIANTS, Case, Method, compiles, method_of
from shapefuzz.triage.edits.programs import only_what_feeds


@dataclass(frozen=True)
class UnreducedFinding:
    """Cases travel as JSON; `earlier` ran before it in the same process.

    The traits are those of the steps that feed the finding, so they include those of its reduced form.
    """

    signature: Signature
    case: dict[str, Any]
    earlier: tuple[dict[str, Any], ...] = ()

    @property
    def expensive(self) -> bool:
        """Whether triage may have to compile, which takes ten times as long. A death has no path yet."""
        return not self.signature.path or compiles(self.signature.path)

    @classmethod
    def of(cls, case: Case, finding: Finding, earlier: list[dict[str, Any]]) -> "UnreducedFinding":
        mutation = any(mutates(step.code) for step in case.steps)
        feeding = only_what_feeds(case, finding.step) if finding.step and not mutation else case
        alone = replace(case, variants=(finding.variant,)) if finding.variant in ALL_VARIANTS else case
        if method_of(finding.path) == Method.COMPILE and (call := finding.comparison.actual.call) in case.calls:
            # Each call after the one that diverges would be compiled again in every try.
            alone = alone.with_calls(list(case.calls[: case.calls.index(call) + 1]))
        signature = Signature.of(case, finding)
        signature = replace(signature, op="" if signature.any_op else signature.op, traits=traits_of(feeding, finding))
        return cls(signature, to_json(alone), tuple(earlier[-30:]))
