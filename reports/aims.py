"""What became of a run's aim: the code and ops that it was to reach, and the scripts that it started from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

_MOST_LINES_SHOWN, _MOST_LABELS_SHOWN = 40, 8


@dataclass(frozen=True)
class AimedAt:
    """The statements that `--around` or `--diff` named, each as `file:line`, and the changes that cannot be traced.

    `cases` counts those that ran one of the statements or `ops`, and got a verdict. Older stores lack that.
    """

    ran: list[str]
    never_ran: list[str]
    untraceable: list[str]
    ops: list[str]
    cases: int | None

    @classmethod
    def of(
        cls, asked: list[str], ran: Iterable[str], untraceable: list[str], ops: list[str], cases: int | None
    ) -> "AimedAt | None":
        seen = set(ran)
        if not (asked or ops):
            return None
        never_ran = [line for line in asked if line not in seen]
        return cls([line for line in asked if line in seen], never_ran, untraceable, ops, cases)

    def in_words(self) -> list[str]:
        asked = len(self.ran) + len(self.never_ran)
        what = " or ".join([*(f"aten::{op}" for op in self.ops), *["the code aimed at"] * bool(asked)])
        lines = [] if self.cases is None else [f"{self.cases:,} cases tested {what}."]
        lines += [f"Of the {asked:,} statements aimed at, {len(self.ran):,} ran."] * bool(asked)
        for label, places in (("Ran", self.ran), ("Never ran", self.never_ran), ("Cannot be traced", self.untraceable)):
            by_file: dict[str, list[str]] = {}
            for file, _, number in (place.partition(":") for place in places):
                by_file.setdefault(file, []).extend(filter(None, [number]))
            for file, numbers in by_file.items():
                shown = ", ".join(numbers[:_MOST_LINES_SHOWN]) + ", ..." * (len(numbers) > _MOST_LINES_SHOWN)
                lines.append(f"{label}: {file} {shown}".rstrip())
        return lines


@dataclass(frozen=True)
class Start:
    """One program that `--from` named. `neighbours` counts those with a verdict.

    `failing` has the labels of those that fail, by the id of their finding. That is empty while it awaits triage.
    """

    FAILS: ClassVar = "still fails"
    AGREES: ClassVar = "agrees with eager"
    SLICED: ClassVar = "is sliced"
    NOT_CAPTURED: ClassVar = "is not captured"

    name: str
    outcome: str
    reason: str
    neighbours: int = 0
    failing: dict[str, list[str]] = field(default_factory=dict)

    def headline(self) -> str:
        return f"{self.name} {self.outcome}: {self.reason}"

    def in_words(self, findings: Mapping[str, str]) -> list[str]:
        """`findings` has the status and severity of each, by its id."""
        count = len({label for labels in self.failing.values() for label in labels})
        lines = [self.headline(), *[f"  {count} of {self.neighbours} neighbours fail."] * bool(self.neighbours)]
        for identifier, labels in self.failing.items():
            finding = f"{findings.get(identifier, '')} {identifier}".strip() or "not triaged"
            more = f"; and {len(labels) - _MOST_LABELS_SHOWN} more" * (len(labels) > _MOST_LABELS_SHOWN)
            lines.append(f"  {finding}: {'; '.join(labels[:_MOST_LABELS_SHOWN])}{more}")
        return lines
