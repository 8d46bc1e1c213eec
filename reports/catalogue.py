"""The catalogue of known torch bugs: one data file each, in `known/`."""

import json
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from shapefuzz.oracles.traits import defining
from shapefuzz.reports.report import Report

FOLDER = Path(__file__).parent / "known"
_GLOBBED = ("oracle", "path", "aspect", "severity", "op", "cause", "gist")


def release_of(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version.partition("+")[0])[:3])


@dataclass(frozen=True)
class KnownBug:
    """`releases` maps each release tried to whether it has the bug.

    In `match`, each field of a Report has a list of globs, one of which must fit. The finding must have every
    trait in `needs`, and no defining trait beyond those and the ones in `allows`.
    """

    key: str
    title: str
    url: str | None
    releases: dict[str, bool]
    match: dict[str, list[str]]
    case: dict[str, Any]

    def affects(self, version: str) -> bool:
        """An untried release is taken to be like the last one tried before it."""
        tried = sorted(self.releases, key=release_of)
        before = [release for release in tried if release_of(release) <= release_of(version)]
        return self.releases[before[-1] if before else tried[0]]

    def fits(self, subject: object) -> bool:
        """Whether the fields fit, traits aside. An unreduced sighting has these fields too."""
        return all(
            any(fnmatchcase(str(getattr(subject, name)), glob) for glob in self.match[name])
            for name in _GLOBBED
            if name in self.match
        )

    def matches(self, report: Report) -> bool:
        needs = self.match.get("needs", [])
        permitted = [*needs, *self.match.get("allows", [])]
        return self.fits(report) and set(needs) <= set(report.traits) and set(defining(report.traits)) <= set(permitted)


@cache
def catalogue() -> dict[str, KnownBug]:
    entries = {}
    for path in sorted(FOLDER.glob("*.json")):
        data = json.loads(path.read_text(encoding="utf-8"))
        entries[path.stem] = KnownBug(path.stem, data["title"], data["url"], data["releases"], data["match"], data["case"])
    return entries


def known_bug(report: Report, version: str) -> KnownBug | None:
    """The entry that matches; one that this release is known to have comes before one that it has fixed."""
    matching = [bug for bug in catalogue().values() if bug.matches(report)]
    return min(matching, key=lambda bug: not bug.affects(version), default=None)
