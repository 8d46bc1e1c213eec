"""Running stored cases again."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from shapefuzz.examine import Examiner, Replayed, is_compiled, warm_up
from shapefuzz.isolation import Limits, run_child
from shapefuzz.store import FILE
from shapefuzz.strategies.codec import case_data, load_case
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.limits import broken_limit

_PREFLIGHT = Limits(seconds=5, megabytes=256)


def case_files(targets: Iterable[Path]) -> Iterator[Path]:
    for target in targets:
        if not target.is_dir():
            yield target
        elif (target / FILE).exists():
            yield from sorted(target.glob("findings/*/case.json"))
        elif found := sorted(path for path in target.rglob("*.json") if path.name != "summary.json"):
            yield from found
        else:
            raise UsageError(f"{target} holds no case files")


def replay_file(path: Path, examiner: Examiner) -> Replayed:
    case = load_case(path)
    warm_up(compiled=False)
    for message in run_child(lambda send: send(broken_limit(case) or False), _PREFLIGHT):
        if isinstance(message, str):
            raise UsageError(f"{path}: {message}")
    warm_up(is_compiled(case))
    return examiner.replay(case, case_data(path).get("finding"))
