"""What the commands other than `run`, `sweep` and `check` do and print."""

import time
from collections.abc import Sequence
from pathlib import Path

import torch
from rich.table import Column, Table
from rich.text import Text

from shapefuzz.oracles.finding import Severity
from shapefuzz.oracles.judge import ORACLES
from shapefuzz.process.executor import Executor
from shapefuzz.process.isolation import Limits
from shapefuzz.reports.catalogue import catalogue
from shapefuzz.reports.formats.files import require_no_other_files, write_case, write_reports
from shapefuzz.reports.formats.terminal import console, heading, print_report, print_results
from shapefuzz.reports.results import STORE_FILE, Results
from shapefuzz.reports.text import printable
from shapefuzz.selftest.hunt import FAULTS, hunt
from shapefuzz.store.baseline import extend_baseline, read_baseline
from shapefuzz.store.database import open_store
from shapefuzz.store.status import results_of
from shapefuzz.strategies.case.codec import load_case
from shapefuzz.strategies.case.source import class_sources, inputs_source, program_source
from shapefuzz.strategies.errors import UsageError, require_known
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo
from shapefuzz.strategies.generate.ops.registry import OPS
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.strategies.model import VARIANTS
from shapefuzz.triage.blame import Reduction
from shapefuzz.triage.known.cases import catalogued_cases
from shapefuzz.triage.known.recognise import Recogniser
from shapefuzz.triage.other_releases import change, run_under
from shapefuzz.triage.pipeline import identify, in_full, named_as
from shapefuzz.triage.replay import case_files, replay_file


def executor_for(plugins: tuple[str, ...], seconds: float, megabytes: int) -> Executor:
    return Executor(plugins=plugins, limits=Limits(seconds, megabytes))


def _results(folder: Path) -> Results:
    with open_store(folder) as store:
        return results_of(store)


def replay(targets: Sequence[Path], executor: Executor) -> set[str]:
    """Returns the outcomes that it has printed."""
    outcomes, paths = set[str](), list(case_files(targets))
    if not paths:
        if any(_results(folder).entries for folder in targets):
            raise UsageError("the files of the findings are missing; `shapefuzz report DIR` writes them again")
        console().print("There are no findings to replay.")
    for path in paths:
        try:
            replayed = replay_file(path, executor)
            outcome, line = replayed.status, f"{path}: {replayed.reason}"
        except UsageError as error:
            outcome, line = "ERROR", str(error)
        console().print(f"{outcome} {printable(line)}")
        outcomes.add(outcome)
    return outcomes


def show(target: Path) -> int:
    out = console()
    campaign = target.resolve().parent.parent
    if target.is_dir() and (campaign / STORE_FILE).exists() and not (target / STORE_FILE).exists():
        entries = {entry.report.id: entry for entry in _results(campaign).entries}
        require_known("finding", target.resolve().name, entries)
        out.print(heading(entries[target.resolve().name]))
        print_report(out, entries[target.resolve().name].report)
    elif target.is_dir() and not (target / "case.json").exists():
        print_results(out, _results(target), everything=True)
    else:
        case = load_case(target / "case.json" if target.is_dir() else target)
        calls = [inputs_source(call, f"inputs{number or ''}") for number, call in enumerate(case.calls)]
        out.print("\n\n".join([*class_sources(case.calls), *calls, program_source(case)]))
        out.print(f"\n# variants: {', '.join(case.variants)}")
    return 0


def reduce(path: Path, folder: Path | None, executor: Executor) -> int:
    out, name = console(), path.resolve().parent.name if path.name == "case.json" else path.stem
    folder = folder or Path(f"{name}-reduced")
    require_no_other_files(folder)
    replayed = replay_file(path / "case.json" if path.is_dir() else path, executor)
    if replayed.finding is None:
        out.print(f"{replayed.status} {path}: {replayed.reason}; there is nothing to reduce")
        return 0 if replayed.status == "FIXED" else 2
    reduction, limits = Reduction(replayed.case, replayed.finding, executor), executor.limits or Limits()
    known, _ = identify(reduction, Recogniser(catalogued_cases(), executor), doubted=catalogue())
    found = in_full(reduction, limits)
    found = named_as(found, known) if known else found
    out.print(f"{found.state} {found.shown_severity} {printable(found.shown_title)}")
    print_report(out, found)
    write_case(folder, found)
    out.print(f"Wrote the case, its scripts and issue.md to {folder}")
    return 1


def list_names(what: str | None) -> int:
    version = str(torch.__version__)
    if what in (None, "ops"):
        load_opinfo()
    sections = {
        "ops": sorted({op.name for op in OPS}),
        "paths": ["real", *(f"{path}: {', '.join(variants)}" for path, variants in VARIANTS.items())],
        "oracles": list(ORACLES),
        "subclasses": list(FAMILIES),
        "known": [
            f"{bug.key} ({'present' if bug.affects(version) else 'absent'} here): {bug.title} {bug.url or ''}".strip()
            for bug in catalogue().values()
        ],
        "faults": [f"{name}: {fault.oracle}" for name, fault in FAULTS.items()],
    }
    for name, rows in sections.items():
        if what in (None, name):
            console().print("\n".join(rows if what else [f"{name}:", *(f"  {row}" for row in rows)]))
    return 0


def selftest(names: Sequence[str], seconds: float, seed: int, workers: int) -> int:
    for name in names:
        require_known("fault", name, FAULTS)
    caught = missed = 0
    for name in names or FAULTS:
        if missing := FAULTS[name].missing():
            console().print(f"{name} skipped: it needs {missing}")
            continue
        started = time.monotonic()
        found = hunt(name, seconds, seed, workers)
        caught += found is not None
        missed += found is None
        outcome = f"caught by {found.oracle}: {found.title}" if found else f"MISSED by {FAULTS[name].oracle}"
        console().print(f"{name} ({time.monotonic() - started:.0f}s) {outcome}")
    if not caught + missed:
        raise UsageError("none of these faults can be planted in this torch")
    console().print(f"{caught} caught, {missed} missed")
    return int(bool(missed))


def publish(results: Results) -> int:
    write_reports(results)
    for entry in results.failing:
        console().print(heading(entry))
    for reason in results.incomplete:
        console().print(f"Incomplete: {printable(reason)}.")
    console().print(f"{results.headline()} Reports: {results.folder}")
    return results.exit_status


def report(folder: Path, baseline: Path | None, fail_on: str | None) -> int:
    with open_store(folder) as store:
        accepted = read_baseline(baseline) if baseline else None
        return publish(results_of(store, accepted, Severity(fail_on) if fail_on else None))


def accept(folder: Path, baseline: Path) -> int:
    reports = [entry.report for entry in _results(folder).entries if entry.status not in ("known", "fixed")]
    console().print(f"Added {extend_baseline(baseline, reports)} findings to {baseline}")
    return 0


def compare(folders: Sequence[Path], pythons: Sequence[str]) -> int:
    entries = [entry for folder in folders for entry in _results(folder).entries if not entry.report.is_flaky]
    reports = list({entry.report.id: entry.report for entry in entries}.values())
    columns = [run_under(python, reports) for python in pythons]
    headings = [release for release, _ in columns]
    if len(set(headings)) < len(headings):
        headings = [f"{release}\n{python}" for release, python in zip(headings, pythons, strict=True)]
    table = Table("finding", *(Column(Text(text), overflow="fold") for text in headings), "change", box=None)
    changes, may_be_new = [], False
    for row, found in enumerate(reports):
        outcomes = [column[row] for _, column in columns]
        changes.append(change(outcomes))
        may_be_new |= (outcomes[0], outcomes[-1]) == ("passes", "error")
        table.add_row(found.id, *outcomes, changes[-1])
    out = console()
    out.width = max(out.width, 120)
    out.print(table)
    out.print(", ".join(f"{changes.count(kind)} {kind}" for kind in ("new", "fixed", "still there", "unknown")))
    return 1 if "new" in changes else 2 if may_be_new or set(changes) == {"unknown"} else 0
