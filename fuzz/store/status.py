"""From a store to Results: where each finding stands against the catalogue and the baseline."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from shapefuzz.oracles.finding import Severity
from shapefuzz.reports.aims import AimedAt, Start
from shapefuzz.reports.catalogue import catalogue
from shapefuzz.reports.results import Entry, Results, Tally
from shapefuzz.store.database import Store, Stored


def entry_of(
    stored: Stored, use_catalogue: bool, accepted: Collection[str], against: Mapping[str, str] | None = None
) -> Entry:
    """`accepted` holds ids and causes. `against` has the outcome of each script under `--against`."""
    bug = catalogue().get(stored.report.known or "") if use_catalogue else None
    report = replace(stored.report, known=bug.key if bug else None)
    if stored.fixed:
        status = "fixed"
    elif bug and bug.affects(stored.torch):
        status = "known"
    elif any(name in accepted for name in report.names):
        status = "accepted"
    elif report.is_flaky:
        status = "flaky"
    elif (outcome := (against or {}).get(report.id, "passes")) != "passes":
        status = "preexisting" if outcome == "fails" else "not comparable"
    else:
        status = "came back" if bug else "new"
    return Entry(report, status, stored.first_seen, stored.last_seen)


def results_of(store: Store, accepted: Collection[str] | None = None, fail_on: Severity | None = None) -> Results:
    """What is not given is as it was in the store's last run."""
    notes = store.notes()
    accepted = set(notes.get("accepted", []) if accepted is None else accepted)
    use_catalogue, against = notes.get("use_catalogue", True), notes.get("against", {})
    entries = [entry_of(stored, use_catalogue, accepted, against) for stored in store.findings().values()]
    entries = [replace(entry, is_elsewhere=entry.report.id in notes.get("elsewhere", ())) for entry in entries]
    entries.sort(key=Entry.rank)
    torch, fail_on = notes.get("torch", ""), fail_on or Severity(notes.get("fail_on", Severity.CRASH))
    waiting = [found.signature for (_, release), found in store.unreduced().items() if release == torch]
    unproved = notes.get("unproved") or ["no case has run"] * (not store.counts()["cases",])
    if severe := [signature for signature in waiting if signature.severity.may_reach(fail_on)]:
        paths = ", ".join(sorted({signature.path or "any path" for signature in severe}))
        unproved = [*unproved, f"{len(severe)} findings that could fail the run await triage, on {paths}"]
    return Results(
        folder=store.folder,
        torch=torch,
        seed=notes.get("seed"),
        fail_on=fail_on,
        counts=store.counts(),
        entries=entries,
        timeline=store.timeline(),
        harness_errors=notes.get("harness_errors", []),
        waiting=len(waiting),
        stale_baseline=notes.get("stale_baseline", []),
        unproved=unproved,
        left_out=notes.get("left_out", []),
        against=notes.get("against_torch", ""),
        signal=notes.get("signal", 0),
        coverage_by_file=notes.get("coverage", {}),
        cells=Tally(*map(sum, zip(*notes.get("cells", {}).values(), strict=True))),
        matrix=store.matrix.table(notes["matrix"]) if "matrix" in notes else None,
        aimed_at=AimedAt.of(
            asked=notes.get("lines_asked", []),
            ran=notes.get("lines_run", []),
            untraceable=notes.get("untraceable", []),
            ops=notes.get("ops_asked", []),
            cases=sum(notes["tests_of_target"].values()) if notes.get("tests_of_target") else None,
        ),
        starts=[Start(**start) for start in notes.get("starts", {}).values()],
    )
