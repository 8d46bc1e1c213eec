"""Merging campaigns, such as the shards of a CI matrix."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from shapefuzz.campaign.coverage import branch_table
from shapefuzz.oracles.finding import Severity
from shapefuzz.reports.results import Results, TimelinePoint
from shapefuzz.store.database import Store, Stored, open_store, size_of
from shapefuzz.store.status import results_of
from shapefuzz.strategies.errors import UsageError


def _better(a: Stored, b: Stored) -> Stored:
    best = min(a, b, key=lambda stored: (stored.report.is_flaky, stored.fixed, stored.report.steps))
    return replace(best, first_seen=min(a.first_seen, b.first_seen), last_seen=max(a.last_seen, b.last_seen))


def _most_cells(a: dict[str, list[int]], b: dict[str, list[int]]) -> dict[str, list[int]]:
    """Each shard's total and how many of those are done. Two runs of one shard may have done the same ones."""
    return {shard: max(a.get(shard, []), b.get(shard, [])) for shard in {**a, **b}}


def _absorb(target: Store, source: Store) -> None:
    findings = target.findings()
    for identifier, stored in source.findings().items():
        target.put_finding(_better(stored, findings.get(identifier, stored)))
    waiting = target.unreduced()
    for (key, release), theirs in source.unreduced().items():
        target.put_unreduced(key, release, min(theirs, waiting.get((key, release), theirs), key=size_of))
    target.absorb_counts(source)
    target.absorb_coverage(source)
    target.matrix.absorb(source.matrix)
    for digest in source.digests():
        target.add_case(digest)
    notes, theirs_notes = target.notes(), source.notes()
    for key, value in theirs_notes.items():
        merged = list(dict.fromkeys([*notes.get(key, []), *value])) if isinstance(value, list) else value
        merged = {**notes.get(key, {}), **value} if key in ("against", "tests_of_target", "starts") else merged
        merged = _most_cells(notes.get(key, {}), value) if key == "cells" else merged
        merged = merged or notes.get(key, value) if key in ("coverage", "signal", "against_torch") else merged
        # The stricter setting holds, in whichever order the sources come.
        merged = max(value, notes.get(key, value), key=lambda name: Severity(name).rank) if key == "fail_on" else merged
        merged = value and notes.get(key, value) if key == "use_catalogue" else merged
        target.put_note(key, None if key == "seed" and notes.get(key, value) != value else merged)


def merge(sources: Sequence[Path], out: Path) -> Results:
    for folder in sources:
        if folder.resolve() == out.resolve():
            raise UsageError(f"{out} is both a source and the target; what the target holds is kept anyway")
        # A bad source is refused before anything is written.
        with open_store(folder) as source:
            if not source.notes():
                raise UsageError(f"{folder} holds no run; leave it out")
    with open_store(out, write=True) as target:
        for folder in sources:
            with open_store(folder) as source:
                _absorb(target, source)
            arcs = target.arcs(target.notes().get("torch", ""))
            target.add_point(TimelinePoint.of(target.counts(), len(target.findings()), len(arcs)))
        if target.notes().get("coverage"):
            # Arcs can be counted only against the source that they ran in.
            installed = target.notes()["torch"] == torch.__version__
            target.put_note("coverage", branch_table(arcs) if installed else {})
        return results_of(target)
