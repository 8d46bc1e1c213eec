"""What `--from` names, as the cases that a run starts from, and whether each still fails."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from shapefuzz.capture.cases import Captured, slices, whole_cases
from shapefuzz.capture.watching import GOING_ON, Call, Exited, Recorded, WentOn, watch
from shapefuzz.oracles.finding import Severity
from shapefuzz.oracles.judge import quietly
from shapefuzz.oracles.properties import PropertyName
from shapefuzz.oracles.skips import Skip
from shapefuzz.plugins import load_plugins
from shapefuzz.process.executor import Executor, HarnessFailure
from shapefuzz.process.isolation import Died, HarnessError, Limits, Send, run_child
from shapefuzz.process.replaying import Replayed, replay_case
from shapefuzz.process.warm_up import warm_up, warm_up_inductor
from shapefuzz.reports.aims import Start
from shapefuzz.reports.results import STORE_FILE
from shapefuzz.strategies.availability import has_compiler
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.model import Case, Method, Step, method_of
from shapefuzz.triage.replay import case_files, replay_file

_MOST_ENTRIES = 8
# A script may load a model, which no case would.
_LEAST_FOR_A_SCRIPT = Limits(seconds=600, megabytes=16_384)


@dataclass(frozen=True)
class Origin:
    """`cases` are those whose neighbours are tried: the program itself, or the slices of a model."""

    start: Start
    cases: tuple[Case, ...] = ()


def _watched(script: Path, plugins: tuple[str, ...], limits: Limits) -> tuple[list[Captured], str]:
    """With how the script ends, if not well."""
    entries: dict[int, Captured] = {}
    ending = "ends its own process"

    def work(send: Send) -> None:
        load_plugins(plugins)
        watch(script, limits, send)

    for message in run_child(work, limits):
        match message:
            case Call(entry=entry, reason=reason):
                entries.setdefault(entry.number, Captured(entry)).calls.append(message)
                entries[entry.number].reasons += filter(None, [reason])
            case Recorded(entry, recording, reason):
                entries[entry.number].recording = None if reason else recording
                entries[entry.number].reasons += filter(None, [reason])
            case WentOn(variant) if entries:
                latest = list(entries.values())[-1]
                # The later variant takes in the export, but nothing else that the script has done with that.
                number = -len(entries) if latest.entry.variant in GOING_ON.values() else latest.entry.number
                entries[number] = replace(latest, entry=replace(latest.entry, variant=variant))
            case Exited():
                ending = message.ending
            case Died(how) if how != "exit":
                ending = f"ends in {'an' if how[0] in 'ao' else 'a'} {how}"
            case HarnessError(text):
                raise HarnessFailure(text)
    return list(entries.values()), ending


def _built(captured: Captured, limits: Limits) -> tuple[list[Case], list[Case], list[str]]:
    def work(send: Send) -> None:
        with quietly():
            send((list(whole_cases(captured)), slices(captured), captured.reasons))

    for message in run_child(work, limits):
        if isinstance(message, HarnessError):
            raise HarnessFailure(message.text)
        if isinstance(message, tuple):
            return message
    return [], [], ["eager dies on it"]


def _replayed(case: Case, executor: Executor, is_one_graph: bool) -> Replayed:
    """A case has to be one graph unless it asks for a break, so it asks where the script allows one and needs it."""
    if "inductor" in (case.backend, case.variants[0].partition(".")[0]) and has_compiler():
        warm_up_inductor()
    # The script has made its own calls of a compiled function. Those of a trace or an export cannot be seen.
    replay = partial(replay_case, executor, probing=method_of(case.variants[0]) != Method.COMPILE)
    replayed = replay(case)
    breaks = replayed.finding.property_name == PropertyName.GRAPH_BREAK if replayed.finding else False
    if is_one_graph or not (breaks or Skip.GRAPH_BREAK in replayed.reason):
        return replayed
    step = Step(f"w{len(case.steps)}", "torch._dynamo.graph_break()")
    return replay(replace(case, steps=(*case.steps, step)))


def _rank(replayed: Replayed, script_fails: bool) -> int:
    """Many reports only print. So a severe finding counts though the script passes, and a mild one does not."""
    if replayed.finding:
        return 0 if replayed.finding.severity.rank <= Severity.CRASH.rank else 1 if script_fails else 3
    return 2 if replayed.status == "FIXED" else 4


def _origin(name: str, captured: Captured, ending: str, executor: Executor, limits: Limits) -> Origin:
    wholes, parts, reasons = _built(captured, limits)
    tried: list[Replayed] = []
    for case in wholes:
        tried.append(_replayed(case, executor, captured.entry.fullgraph))
        if _rank(tried[-1], bool(ending)) == 0:
            break
    best = min(tried, key=lambda replayed: _rank(replayed, bool(ending)), default=None)
    if best is None or best.status == "ERROR":
        reason = "; ".join(dict.fromkeys([best.reason] if best else reasons))
        sliced = Start(name, Start.SLICED, f"{len(parts)} slices, since the whole is no case: {reason}")
        return Origin(sliced if parts else Start(name, Start.NOT_CAPTURED, reason), tuple(parts))
    if _rank(best, bool(ending)) < 2:
        return Origin(Start(name, Start.FAILS, best.reason), (best.case, *parts))
    return Origin(Start(name, Start.AGREES, f"on {best.case.variants[0]}"), tuple(parts) or (best.case,))


def _with_distinct_names(origins: Iterable[Origin]) -> Iterator[Origin]:
    """One line may compile several programs, as in a loop."""
    seen: Counter[str] = Counter()
    for origin in origins:
        name = origin.start.name
        seen[name] += 1
        yield origin if seen[name] == 1 else replace(origin, start=replace(origin.start, name=f"{name} ({seen[name]})"))


def _of_script(script: Path, executor: Executor) -> list[Origin]:
    own = executor.limits or Limits()
    limits = Limits(max(own.seconds, _LEAST_FOR_A_SCRIPT.seconds), max(own.megabytes, _LEAST_FOR_A_SCRIPT.megabytes))
    warm_up(compiled=True)
    entries, ending = _watched(script, executor.plugins, limits)
    if not entries:
        reason = "it runs nothing through torch.compile, torch.export.export or make_fx"
        return [Origin(Start(str(script), Start.NOT_CAPTURED, reason + f", and {ending}" * bool(ending)))]
    programs = (program for entry in entries[-_MOST_ENTRIES:] for program in entry.by_arguments())
    found = (_origin(f"{script}:{program.entry.line}", program, ending, executor, limits) for program in programs)
    origins = list({origin.cases or origin.start.reason: origin for origin in found}.values())
    origins = list(_with_distinct_names(origins))
    lost = ", ".join(dict.fromkeys(name for captured in entries for name in captured.entry.lost))
    if (ending or lost) and all(origin.start.outcome in (Start.AGREES, Start.SLICED) for origin in origins):
        doubt = ending or f"sets {lost}, which a case cannot hold"
        reason = f"the script {doubt}, but what was captured of it agrees with eager"
        origins.append(Origin(Start(str(script), Start.NOT_CAPTURED, reason)))
    return origins


def _of_case(path: Path, executor: Executor) -> Origin:
    replayed = replay_file(path, executor)
    outcome = {"FIXED": Start.AGREES, "ERROR": Start.NOT_CAPTURED}.get(replayed.status, Start.FAILS)
    reason = replayed.reason.removeprefix("agrees with eager ")
    return Origin(Start(str(path), outcome, reason), () if replayed.status == "ERROR" else (replayed.case,))


def _files(target: Path) -> Iterator[Path]:
    """The folder of a campaign or of a finding stands for its cases, and not for their scripts."""
    if not target.exists():
        raise UsageError(f"--from {target}: there is no such file or folder")
    has_cases = (target / STORE_FILE).exists() or (target / "case.json").exists()
    scripts = sorted(target.glob("*.py")) if target.is_dir() and not has_cases else []
    yield from scripts
    yield from sorted(target.glob("*.json")) if scripts else case_files([target])


def origins_of(targets: Iterable[Path], executor: Executor) -> Iterator[Origin]:
    for path in [path for target in targets for path in _files(target)]:
        yield from [_of_case(path, executor)] if path.suffix == ".json" else _of_script(path, executor)
