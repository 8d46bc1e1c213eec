"""The options that commands share, and their defaults from `[tool.shapefuzz]`. No torch here: `--help` is quick."""

import os
import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import click

SEVERITIES = ("wrong", "crash", "lenient", "specialises", "cosmetic")
DEFAULT_OUT = Path("shapefuzz-out")


class Duration(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([smh]?)", str(value).strip().lower())
        if not found or not float(found[1]):
            self.fail(f"{value!r} is not a duration; write one like 90s, 5m or 2h", param, ctx)
        return float(found[1]) * {"m": 60, "h": 3600}.get(found[2], 1)


class Names(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "a,b"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[str, ...]:
        items = value if isinstance(value, list | tuple) else str(value).split(",")
        names = tuple(filter(None, (str(item).strip() for item in items)))
        if not names:
            self.fail("give at least one name", param, ctx)
        return names


class Shard(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "I/N"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[int, int]:
        found = re.fullmatch(r"(\d+)/(\d+)", str(value))
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            self.fail(f"{value!r} is not a shard; write I/N with I from 1 to N, such as 2/4", param, ctx)
        return int(found[1]), int(found[2])


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


PATH = click.Path(path_type=Path)
plugin = click.option("--plugin", multiple=True, help="A file or module to import in every process that runs a case.")
workers = click.option("--workers", type=click.IntRange(1), default=cores, help="Processes to run. [default: cores]")
baseline = click.option("--baseline", type=PATH, help="A file of findings that this project accepts.")
case_time = click.option(
    "--case-time", type=Duration(), default="60s", show_default=True, help="After this, a case hangs."
)
case_memory = click.option(
    "--case-memory", type=click.IntRange(64), default=2048, show_default=True, help="Megabytes that a case may take."
)
campaign = click.argument("folder", type=PATH, default=DEFAULT_OUT)


def project_defaults(commands: dict[str, click.Command]) -> dict[str, dict[str, Any]]:
    """For each command, its defaults from the `pyproject.toml` of this folder."""
    path = Path("pyproject.toml")
    if not path.is_file():
        return {}
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool", {}).get("shapefuzz", {})
    except (OSError, ValueError) as error:
        raise click.UsageError(f"{path}: {error}") from None
    settings = {key.replace("-", "_"): value for key, value in table.items()}
    options = {option.name or "": option for option in commands["run"].params}
    for key, value in settings.items():
        if key not in options:
            raise click.UsageError(f"{path}: [tool.shapefuzz] has no setting {key!r}{_nearest(key, options)}")
        if options[key].multiple and isinstance(value, str):
            settings[key] = [value]
    shared = {key: settings[key] for key in ("plugin", "baseline", "case_time", "case_memory") if key in settings}
    shared |= {"folder": settings["out"]} if "out" in settings else {}
    return {name: settings if name == "run" else shared for name in commands}


def _nearest(key: str, options: dict[str, click.Parameter]) -> str:
    return "".join(f"; did you mean {name.replace('_', '-')!r}?" for name in get_close_matches(key, options, n=1))
