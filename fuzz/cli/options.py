"""The options that commands share, and their defaults from `[tool.shapefuzz]`. No torch here: `--help` is quick."""

import os
import re
import tomllib
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import click

SEVERITIES = ("wrong", "crash", "lenient", "specialises", "cosmetic")
FAIL_ON = "The mildest severity that fails."
DEFAULT_OUT = Path("shapefuzz-out")


class Duration(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([smh]?)", str(value).strip().lower())
        if not found or not float(found[1]):
            self.fail(f"{value!r} is not a duration; write one like 90s, 5m or 2h", param, ctx)
        return float(found[1]) * {"m": 60, "h": 3600}.get(found[2], 1)


class Text(click.types.StringParamType):
    """An empty value, as from a variable that is not set, would pass for an option that was not given."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not str(value).strip():
            self.fail("it is empty", param, ctx)
        return value


TEXT = Text()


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


class HomePath(click.Path):
    """No shell expands the `~` of a setting in a file."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(os.path.expanduser(TEXT.convert(value, param, ctx)), param, ctx)


PATH = HomePath(path_type=Path)
plugin = click.option(
    "--plugin", type=TEXT, multiple=True, help="A file or module to import in every process that runs a case."
)
workers = click.option("--workers", type=click.IntRange(1), default=cores, help="Processes to run. [default: cores]")
baseline = click.option("--baseline", type=PATH, help="A file of findings that this project accepts.")
case_time = click.option(
    "--case-time", type=Duration(), default="60s", show_default=True, help="After this, a case hangs."
)
case_memory = click.option(
    "--case-memory", type=click.IntRange(64), default=2048, show_default=True, help="Megabytes that a case may take."
)
campaign = click.argument("folder", type=PATH, default=DEFAULT_OUT)
_OF_CAMPAIGNS = (
    click.option("--cases", type=click.IntRange(1), help="Run this many cases, then triage all that they show."),
    click.option("--seed", type=int, help="Of the cases and their order. [default: random]"),
    workers,
    click.option("--out", type=PATH, default=DEFAULT_OUT, show_default=True, help="The campaign to make or resume."),
    click.option("--oracles", type=Names(), help="Oracles to judge by. [default: all]"),
    click.option("--ops", type=Names(), help="Globs of op names. [default: all]"),
    click.option("--subclasses", type=Names(), help="Subclass families, or 'none'. [default: all]"),
    click.option("--backend", type=TEXT, help="The Dynamo backend of the compile path. [default: aot_eager and eager]"),
    plugin,
    click.option("--coverage", is_flag=True, help="Measure branch coverage of torch's symbolic-shape stack. Slower."),
    click.option(
        "--around",
        metavar="FILE[:FUNCTION]|aten::OP",
        multiple=True,
        help="Aim at code or at an op, as in torch/_refs/__init__.py:roll or aten::roll.",
    ),
    click.option("--diff", type=PATH, metavar="PATCH", help="Aim at the functions that this unified diff changes."),
    click.option("--no-known", is_flag=True, help="Ignore the catalogue of known bugs."),
    baseline,
    click.option(
        "--against",
        type=TEXT,
        metavar="PYTHON",
        help="Fail only on findings that this interpreter's torch lacks.",
    ),
    click.option("--fail-on", type=click.Choice(SEVERITIES), default="crash", show_default=True, help=FAIL_ON),
    click.option("--shard", type=Shard(), default="1/1", help="Run cases that the other shards do not."),
    click.option("--scheduler", type=TEXT, metavar="ADDRESS", help="Run on this Dask cluster."),
    case_time,
    case_memory,
)


def of_campaigns(command: Callable[..., int]) -> Callable[..., int]:
    for option in reversed(_OF_CAMPAIGNS):
        command = option(command)
    return command


def project_defaults(commands: dict[str, click.Command]) -> dict[str, dict[str, Any]]:
    """For each command, its defaults from the `pyproject.toml` of this folder."""
    path = Path("pyproject.toml")
    if not path.is_file():
        return {}
    try:
        settings = _settings(tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool", {}), commands["run"])
    except (OSError, ValueError) as error:
        raise click.UsageError(f"{path}: {error}") from None
    shared: dict[str, Any] = {
        key: settings[key] for key in ("plugin", "baseline", "case_time", "case_memory") if key in settings
    }
    shared |= {"folder": settings["out"]} if "out" in settings else {}
    # The bound that a project sets for its runs would cut a sweep short.
    unbounded = {key: value for key, value in settings.items() if key not in ("time", "cases", "from")}
    own = {"run": settings, "sweep": unbounded}
    if "out" in settings:
        own |= {"show": shared | {"target": settings["out"]}, "compare": shared | {"folders": [settings["out"]]}}
    return dict.fromkeys(commands, shared) | own


def _settings(tools: Any, run: click.Command) -> dict[str, Any]:
    names = [name for name in tools if re.sub(r"[\W_]", "", name.lower()) == "shapefuzz"] if type(tools) is dict else []
    if misspelt := set(names) - {"shapefuzz"}:
        raise ValueError(f"write [tool.shapefuzz] for [tool.{misspelt.pop()}]")
    table = tools["shapefuzz"] if names else {}
    if not isinstance(table, dict):
        raise ValueError("write the settings under [tool.shapefuzz], with single brackets")
    options, settings = {option.name or "": option for option in run.params}, {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in options:
            raise ValueError(f"[tool.shapefuzz] has no setting {key!r}{_nearest(name, options)}")
        settings[name] = [value] if options[name].multiple and isinstance(value, str) else value
        try:
            _check_type(options[name], value)
            options[name].type_cast_value(click.Context(run), settings[name])
        except click.BadParameter as error:
            raise ValueError(f"[tool.shapefuzz] {key}: {error.message}") from None
    return settings


def _check_type(option: click.Parameter, value: object) -> None:
    """click expects text, and TOML has dates, tables and more."""
    if isinstance(option.type, click.types.BoolParamType):
        fits, wanted = type(value) in (bool, str), "true or false"
    elif isinstance(option.type, click.types.IntParamType):
        fits, wanted = type(value) in (int, str), "a whole number"
    elif isinstance(option.type, Duration):
        fits, wanted = type(value) in (int, float, str), 'a duration such as "5m"'
    elif option.multiple or isinstance(option.type, Names):
        items = value if isinstance(value, list) else [value]
        fits, wanted = all(isinstance(item, str) for item in items), "a list of strings"
    else:
        fits, wanted = isinstance(value, str), "one string in quotes"
    if not fits:
        raise click.BadParameter(f"write {wanted}, not {value}")


def _nearest(key: str, options: dict[str, click.Parameter]) -> str:
    return "".join(f"; did you mean {name.replace('_', '-')!r}?" for name in get_close_matches(key, options, n=1))
