"""The catalogue of known torch bugs: one data file each, in `known/`."""

import json
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from shapefuzz.oracles.signature import Signature, defining
from shapefuzz.reports.report import Report

FOLDER = Path(__file__).parent / "known"


def release_of(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version.partition("+")[0])[:3])


def is_affected(releases: dict[str, bool], version: str) -> bool:
    """An untried release is taken to be like the last one tried before it."""
    tried = sorted(releases, key=release_of)
    before = [release for release in tried if release_of(release) <= release_of(version)]
    return releases[before[-1] if before else tried[0]]


@dataclass(frozen=True)
class KnownBug:
    """`releases` maps each release tried to whether it has the bug. `at_fault` names the function in torch.

    A finding is this bug if it fits any pattern in `match`. In a pattern, a field of the Report has a list of
    globs, one of which must fit; `at_fault` is one of those fields. The finding must have every trait in `needs`, and
    no defining trait beyond those and the globs in `allows`.
    """

    key: str
    title: str
    url: str | None
    at_fault: str | None
    releases: dict[str, bool]
    match: list[dict[str, list[str]]]
    case: dict[str, Any]
    refused_as: str | None = None  # The reason given by a release that lacks the bug since it refuses the program.

    def affects(self, version: str) -> bool:
        return is_affected(self.releases, version)

    def patterns_for(self, signature: Signature) -> list[dict[str, list[str]]]:
        """The patterns that fit, spare traits aside."""
        return [
            pattern
            for pattern in self.match
            if set(pattern.get("needs", [])) <= set(signature.traits)
            and all(
                any(fnmatchcase(value, glob) for glob in pattern.get(name, ["*"]))
                for name, value in signature.stored.items()
                if name != "op" or value
            )
        ]

    def matches(self, report: Report) -> bool:
        def accounts_for(pattern: dict[str, list[str]], trait: str) -> bool:
            return trait in pattern.get("needs", []) or any(
                fnmatchcase(trait, glob) for glob in pattern.get("allows", [])
            )

        patterns = [
            pattern
            for pattern in self.patterns_for(report.signature)
            if any(fnmatchcase(report.at_fault, glob) for glob in pattern.get("at_fault", ["*"]))
        ]
        return any(all(accounts_for(pattern, trait) for trait in defining(report.traits)) for pattern in patterns)


@cache
def catalogue() -> dict[str, KnownBug]:
    entries = {}
    for path in sorted(FOLDER.glob("*.json")):
        data = json.loads(path.read_text(encoding="utf-8"))
        entries[path.stem] = KnownBug(path.stem, at_fault=data.pop("at_fault", None), **data)
    return entries


def known_bug(report: Report, version: str) -> KnownBug | None:
    """Of the entries that match, those that this release has come first, and of those, one that names the op."""

    def order(bug: KnownBug) -> tuple[bool, bool]:
        return not bug.affects(version), not any("op" in pattern for pattern in bug.patterns_for(report.signature))

    return min((bug for bug in catalogue().values() if bug.matches(report)), key=order, default=None)
