"""From the options of `run` and `sweep` to the settings of a campaign."""

import os
import random
from dataclasses import replace
from pathlib import Path
from typing import Any

from shapefuzz.aim.reversing import sources_before
from shapefuzz.aim.target import target_of
from shapefuzz.campaign.settings import Settings
from shapefuzz.capture.origins import Origin, origins_of
from shapefuzz.oracles.finding import Severity
from shapefuzz.process.executor import Executor
from shapefuzz.process.isolation import Limits
from shapefuzz.process.scripts import Interpreter
from shapefuzz.reports.formats.terminal import console
from shapefuzz.reports.text import printable
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.generate.profiles import QUICK_PATHS, SECONDS_FOR_GENERATED_CODE, Scope
from shapefuzz.strategies.model import PATHS, path_of


def _base(against: str | None, diff: Path | None) -> Interpreter | None:
    if against:
        return Interpreter(os.path.expanduser(against))
    sources = sources_before(diff) if diff else None
    return Interpreter(sources=tuple(sources.items())) if sources else None


def _origins(paths: tuple[Path, ...], executor: Executor) -> tuple[Origin, ...]:
    origins = []
    for origin in origins_of(paths, executor):
        origins.append(origin)
        console().print(printable(origin.start.headline()))
    if not any(origin.cases for origin in origins):
        raise UsageError("nothing was captured, so there is nothing to start from")
    return tuple(origins)


def settings_of(given: dict[str, Any], seconds: float | None, plugins: tuple[str, ...], sweeps: bool) -> Settings:
    target = target_of(given["around"], given["diff"]) if given["around"] or given["diff"] else None
    has_time = sweeps or (seconds or 0) >= SECONDS_FOR_GENERATED_CODE
    paths, families = target.shown_by(has_time) if target else (PATHS if has_time else QUICK_PATHS, None)
    if given["subclasses"]:
        families = () if given["subclasses"] == ("none",) else given["subclasses"]
    settings = Settings(
        out=given["out"],
        seed=random.randrange(10**9) if given["seed"] is None else given["seed"],
        seconds=seconds,
        cases=given["cases"],
        workers=given["workers"],
        scope=Scope(
            given["paths"] or paths, given["ops"] or (), families, given["backend"], dtypes=given.get("dtypes") or ()
        ),
        named_paths=given["paths"] or (),
        oracles=given["oracles"] or (),
        plugins=plugins,
        use_catalogue=not given["no_known"],
        fail_on=Severity(given["fail_on"]),
        limits=Limits(given["case_time"], given["case_memory"]),
        shard=given["shard"],
        baseline=given["baseline"],
        scheduler=given["scheduler"],
        coverage=given["coverage"],
        against=_base(given["against"], given["diff"]),
        target=target,
        sweeps=sweeps,
    )
    if given.get("from"):
        origins = _origins(given["from"], Executor(plugins=plugins, limits=settings.limits))
        own = {path_of(variant) for origin in origins for case in origin.cases for variant in case.variants}
        paths = tuple(dict.fromkeys([*settings.scope.paths, *(path for path in PATHS if path in own)]))
        settings = replace(settings, origins=origins, scope=replace(settings.scope, paths=paths))
    settings.validate()
    return settings
