"""A finding as a worker first meets it, before triage."""

from dataclasses import dataclass, field, replace
from typing import Any

from shapefuzz.oracles.finding import Finding
from shapefuzz.oracles.properties import GRADIENTS
from shapefuzz.oracles.signature import Signature
from shapefuzz.oracles.traits import traits_of
from shapefuzz.strategies.case.codec import to_json
from shapefuzz.strategies.model import ALL_VARIANTS, Case, compiles
from shapefuzz.triage.edits.programs import only_what_feeds

MOST_EARLIER_CASES = 30


@dataclass(frozen=True)
class UnreducedFinding:
    """Cases travel as JSON; `earlier` ran before it in the same process.

    `sliced` has only the steps that feed the finding. The traits are its, so they include those of the reduced case.
    """

    signature: Signature
    case: dict[str, Any]
    earlier: tuple[dict[str, Any], ...] = ()
    sliced: dict[str, Any] | None = None
    source: str = field(default="", compare=False)  # The profile or the cells that it is from, within one run.
    is_from_earlier_run: bool = False

    @property
    def expensive(self) -> bool:
        """Whether triage may have to compile, which takes ten times as long. A death has no path yet."""
        return not self.signature.path or compiles(self.signature.path)

    @classmethod
    def of(cls, case: Case, finding: Finding, earlier: list[dict[str, Any]]) -> "UnreducedFinding":
        alone = replace(case, variants=(finding.variant,)) if finding.variant in ALL_VARIANTS else case
        sliced = alone = alone.with_calls(finding.calls_of(case))
        is_gradient = finding.subject and finding.subject.step == GRADIENTS
        if finding.step and not is_gradient:
            sliced = only_what_feeds(alone, finding.step, finding.facts)
        signature = replace(Signature.of(case, finding), traits=traits_of(sliced, finding))
        return cls(signature, to_json(alone), tuple(earlier[-MOST_EARLIER_CASES:]), to_json(sliced))
