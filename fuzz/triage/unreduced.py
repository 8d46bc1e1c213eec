"""A finding as a worker first meets it, before triage."""

from dataclasses import astuple, dataclass, replace
from typing import Any

from shapefuzz.oracles.finding import Finding
from shapefuzz.oracles.signature import defining, traits_of, whatever_the_op
from shapefuzz.strategies.case.codec import to_json
from shapefuzz.strategies.case.syntax import mutates
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.strategies.model import ALL_VARIANTS, Case, compiles
from shapefuzz.triage.blame import Symptom
from shapefuzz.triage.program_edits import only_what_feeds


@dataclass(frozen=True)
class Sighting:
    """An unreduced finding. Cases travel as JSON; `earlier` ran before it in the same process.

    `traits` are those of the steps that feed the finding, so they include what its reduced form will have.
    """

    symptom: Symptom
    traits: tuple[str, ...]
    case: dict[str, Any]
    earlier: tuple[dict[str, Any], ...] = ()

    @property
    def bucket(self) -> str:
        """Sightings that share this are probably one bug."""
        return "|".join(map(str, (*astuple(self.symptom), *defining(self.traits))))

    @property
    def group(self) -> str:
        """Buckets that differ only in the op, or in traits other than the subclass. They may be one bug too."""
        families = tuple(trait for trait in self.traits if trait in FAMILIES)
        return replace(self, symptom=replace(self.symptom, op=""), traits=families).bucket

    @property
    def dear(self) -> bool:
        """Whether triage may have to compile, which takes ten times as long. A death has no path yet."""
        return not self.symptom.path or compiles(self.symptom.path)

    @classmethod
    def of(cls, case: Case, finding: Finding, earlier: list[dict[str, Any]]) -> "Sighting":
        mutation = any(mutates(step.code) for step in case.steps)
        feeding = only_what_feeds(case, finding.step) if finding.step and not mutation else case
        alone = replace(case, variants=(finding.variant,)) if finding.variant in ALL_VARIANTS else case
        if finding.path == "compile" and (call := finding.comparison.actual.call) in case.calls:
            # Each call after the one that diverges would be compiled again in every try.
            alone = alone.with_calls(list(case.calls[: case.calls.index(call) + 1]))
        symptom = Symptom.of(case, finding)
        symptom = replace(symptom, op="") if whatever_the_op(case, finding) else symptom
        return cls(symptom, traits_of(feeding, finding), to_json(alone), tuple(earlier[-30:]))
