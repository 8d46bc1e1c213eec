"""The catalogue of known torch bugs: one data file each, in `known/`."""

import json
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent / "known"


def release_of(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version.partition("+")[0])[:3])


def is_affected(releases: dict[str, bool], version: str) -> bool | None:
    """An untried release is like the nearest ones that were tried. None if the one before and the one after differ."""
    tried = sorted(releases, key=release_of)
    before = [release for release in tried if release_of(release) <= release_of(version)]
    after = [release for release in tried if release_of(release) >= release_of(version)]
    answers = {releases[release] for release in (*before[-1:], *after[:1])}
    return answers.pop() if len(answers) == 1 else None


@dataclass(frozen=True)
class KnownBug:
    """A bug is its cases. `signatures` says how each of those fails; `triage.known.indexing` writes it."""

    key: str
    title: str
    url: str | None
    releases: dict[str, bool]  # For each release tried, whether it has the bug.
    case: dict[str, Any]
    other_cases: list[dict[str, Any]] = field(default_factory=list)
    signatures: list[dict[str, Any]] = field(default_factory=list)
    at_fault: str | None = None
    refused_as: str | None = None  # The reason given by a release that lacks the bug since it refuses the program.
    depends_on: str | None = None  # What decides whether it shows on a machine, such as the CPU or the heap.
    any_op: str | None = None  # The reason why its cases stand for every op.

    @property
    def cases(self) -> list[dict[str, Any]]:
        return [self.case, *self.other_cases]

    def affects(self, version: str) -> bool:
        return is_affected(self.releases, version) is not False

    def is_elusive(self, version: str) -> bool:
        """Whether its cases may pass on a machine though the release has the bug."""
        return bool(self.depends_on) and self.affects(version)


@cache
def catalogue() -> dict[str, KnownBug]:
    paths = sorted(FOLDER.glob("*.json"))
    return {path.stem: KnownBug(path.stem, **json.loads(path.read_text(encoding="utf-8"))) for path in paths}
