"""Running stored cases again."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch

from shapefuzz.plugins import load_plugins, located
from shapefuzz.process.canary import require_working
from shapefuzz.process.executor import Executor, is_compiled
from shapefuzz.process.helper import hide_gpus
from shapefuzz.process.isolation import Limits, run_child
from shapefuzz.process.replaying import Replayed, replay_case
from shapefuzz.process.warm_up import SECONDS_TO_WARM_UP, time_limit, warm_up
from shapefuzz.reports.catalogue import catalogue, is_affected
from shapefuzz.reports.report import report_of
from shapefuzz.reports.results import STORE_FILE
from shapefuzz.reports.text import describe
from shapefuzz.strategies.case.codec import case_data, load_case, read_json
from shapefuzz.strategies.case.limits import broken_limit
from shapefuzz.strategies.errors import UsageError
from shapefuzz.triage.blame import Reduction
from shapefuzz.triage.known.cases import catalogued_cases
from shapefuzz.triage.known.recognise import Recogniser

_PREFLIGHT = Limits(seconds=5, megabytes=256)


def case_files(targets: Iterable[Path]) -> Iterator[Path]:
    for target in targets:
        if not target.is_dir():
            yield target
        elif (target / STORE_FILE).exists():
            yield from sorted(target.glob("findings/*/case.json"))
        elif found := sorted(path for path in target.rglob("*.json") if path.name != "summary.json"):
            yield from found
        else:
            raise UsageError(f"{target} holds no case files")


def replay_file(path: Path, executor: Executor) -> Replayed:
    case = load_case(path)
    with time_limit(SECONDS_TO_WARM_UP):
        warm_up(is_compiled(case))
        require_working(case.variants, case.backend)
    for message in run_child(lambda send: send(broken_limit(case) or False), _PREFLIGHT):
        if isinstance(message, str):
            raise UsageError(f"{path}: {message}")
    stated = case_data(path).get("finding", {})
    replayed = replay_case(executor, case, stated)
    missing = [name for name in stated.get("plugins", "").split(",") if name and name not in sys.modules]
    if missing and replayed.status in ("FIXED", "CHANGED"):
        return Replayed("ERROR", f"it failed only with the plugin {', '.join(missing)}, which is not loaded", case)
    return replayed


def _is_listed(path: Path) -> bool | None:
    """Whether this release is said to have the file's bug, by the file or by the catalogue entry that it names."""
    version = str(torch.__version__)
    releases = read_json(path).get("releases")
    if releases is not None:
        if not isinstance(releases, dict) or {type(value) for value in releases.values()} != {bool}:
            raise UsageError(f'{path}: releases must look like {{"2.13.0": true}}')
        return is_affected(releases, version)
    bug = catalogue().get(case_data(path).get("finding", {}).get("known"))
    return is_affected(bug.releases, version) if bug else None


def verdict_for_test(path: Path, plugins: list[str]) -> tuple[str, str]:
    """pass, fail or xfail, and a message. An expected failure that passes is a failure."""
    hide_gpus()
    try:
        load_plugins(map(located, plugins))
        replayed = replay_file(path, executor := Executor(limits=Limits()))
        listed = _is_listed(path)
    except UsageError as error:
        return "fail", str(error)
    version, is_gone = str(torch.__version__), replayed.status != "FAILS"
    if replayed.status == "ERROR":
        return "xfail" if replayed.is_elusive else "fail", replayed.reason
    if listed and is_gone:
        return "fail", f"[XPASS(strict)] listed as a bug of torch {version}, but the stated failure is gone"
    if replayed.finding is None:
        return "pass", ""
    report = report_of(replayed.case, replayed.finding)
    # The catalogue speaks for a file that says nothing, and for a failure other than the stated one.
    reduction = Reduction(replayed.case, replayed.finding, executor)
    known = Recogniser(catalogued_cases(), executor).recognise(reduction) if listed is None or is_gone else None
    if listed or (known and known.is_expected):
        return "xfail", f"known bug of torch {version}: {replayed.reason}"
    return "fail", f"{replayed.reason}\n\n{describe(report)}"
