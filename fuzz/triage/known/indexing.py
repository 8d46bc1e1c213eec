"""Writes into catalogue entries how their cases fail on the installed torch, so that findings can be looked up.

python -m shapefuzz.triage.known.indexing [ENTRY.json]...
"""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from shapefuzz.oracles.finding import DEATHS, Finding, Severity
from shapefuzz.oracles.properties import PropertyName
from shapefuzz.oracles.signature import Signature
from shapefuzz.process.executor import Executor, is_compiled
from shapefuzz.process.helper import pinned_hash_seed
from shapefuzz.process.isolation import Limits, Send, run_child
from shapefuzz.process.warm_up import warm_up, warm_up_inductor
from shapefuzz.reports.catalogue import FOLDER, KnownBug, release_of
from shapefuzz.strategies.availability import generates_code
from shapefuzz.strategies.case.codec import loadable, pretty
from shapefuzz.strategies.model import Case
from shapefuzz.triage.blame import Reduction
from shapefuzz.triage.edits.triggers import at_small_positive_values
from shapefuzz.triage.known.cases import generalised
from shapefuzz.triage.known.recognise import is_told_by_data

_LIMITS = Limits(seconds=20)


def _with_triggers(case: Case, finding: Finding) -> Signature:
    """A trait is no trigger if the case still fails without it."""
    is_death = finding.property_name in DEATHS
    limits = _LIMITS.shortened() if finding.property_name == PropertyName.HANG else _LIMITS
    reduction = Reduction(case, finding, Executor(limits=limits if is_death else None))
    signature = generalised(Signature.of(case, finding.placed_in(case)))
    spare = [
        trait for trait in signature.traits if trait in reduction.signature.traits and reduction.needs(trait) is False
    ]
    kept = Signature.of(reduction.case, reduction.finding.placed_in(reduction.case)).traits
    return replace(signature, traits=tuple(trait for trait in signature.traits if trait in kept and trait not in spare))


def _is_of_the_same_bug(first: Finding, other: Finding) -> bool:
    """A probe with special data may show a second bug in the op, such as one that hides a NaN."""
    is_at_other_call = other.comparison.actual.call != first.comparison.actual.call
    names = {first.property_name, other.property_name}
    if is_at_other_call and len(names) > 1 and "values" in names:
        return False
    return (other.step, other.severity, other.variant) == (first.step, first.severity, first.variant)


def _signature_rows(data: dict[str, Any]) -> list[dict[str, Any]]:
    """One for each way in which the case fails at its first step that does, such as in both its value and its range."""
    if (case := loadable(data)) is None:
        return []
    warm_up(is_compiled(case))
    if generates_code(case):
        warm_up_inductor()

    def work(send: Send) -> None:
        judged = Executor(limits=_LIMITS, beat=lambda: send(False))(case)
        findings = [*judged.first, *judged.findings]
        stated = [finding for finding in findings if finding.is_as_stated(data["finding"])]
        # A release may show the bug in another way than the one that the case states.
        first = next(iter(stated or [f for f in findings if f.severity != Severity.COSMETIC]), None)
        alike = [f for f in findings if first and _is_of_the_same_bug(first, f)]
        for finding in {f.property_name: f for f in reversed([first, *alike]) if f}.values():
            signature = _with_triggers(case, finding)
            row = {**signature.stored, "any_op": signature.any_op, "triggers": list(signature.traits)}
            plain = at_small_positive_values(case)
            if is_told_by_data(signature) and not Reduction(case, finding, Executor()).adopt(plain):
                row["special_data"] = True
            send(row)

    return [row for row in run_child(work, Limits(seconds=300)) if isinstance(row, dict)]


def index(path: Path) -> list[bool]:
    """Returns whether each case fails. What other releases gave stays in the file, and an untried one is added."""
    data, release = json.loads(path.read_text(encoding="utf-8")), torch.__version__.partition("+")[0]
    bug = KnownBug(path.stem, **data)
    is_untried = release not in bug.releases
    found = [_signature_rows(case) if is_untried or bug.affects(release) else [] for case in bug.cases]
    if is_untried and not bug.depends_on:
        tried = {**bug.releases, release: bool(found[0])}
        data["releases"] = {name: tried[name] for name in sorted(tried, key=release_of)}
        if not found[0] and (case := loadable(bug.case)):
            for reason in Executor(limits=_LIMITS)(case).inconclusive.values():
                data["refused_as"] = reason
    releases: dict[str, set[str]] = {}
    for row in data.get("signatures", []):
        others = set(row.pop("torch")) - {release}
        releases[json.dumps(row)] = others
    for position, rows in enumerate(found):
        for new in rows:
            releases.setdefault(json.dumps({"case": position, **new}), set()).add(release)
    data["signatures"] = [{**json.loads(row), "torch": sorted(names)} for row, names in releases.items() if names]
    path.write_text(pretty(data) + "\n", encoding="utf-8")
    return list(map(bool, found))


if __name__ == "__main__":
    if sys.flags.hash_randomization:
        sys.exit(f"set PYTHONHASHSEED={pinned_hash_seed()['PYTHONHASHSEED']}, as runs do: some bugs depend on it")
    for file in list(map(Path, sys.argv[1:])) or sorted(FOLDER.glob("*.json")):
        print(file.stem, *("fails" if fails else "has no signature here" for fails in index(file)), flush=True)
