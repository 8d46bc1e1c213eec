"""The command line. Commands import what they need when they run, so that `--help` does not load torch."""

import os
import signal
import sys
import time
import traceback
from pathlib import Path
from typing import Any

import click

from shapefuzz.cli import options
from shapefuzz.cli.options import PATH, TEXT, Duration, Names
from shapefuzz.process.helper import hide_gpus, pinned_hash_seed

STARTED = time.monotonic()
_SECONDS_FOR_PLUGINS = 300

_SKIP_COMMIT = 125


@click.group()
@click.version_option(package_name="shapefuzz")
@click.pass_context
def cli(context: click.Context) -> None:
    """Find where PyTorch's symbolic-shape stack disagrees with eager PyTorch.

    Exit status: 0 nothing new, 1 something new, 2 bad usage, a harness error or nothing compared.
    """
    context.default_map = options.project_defaults(dict(cli.commands))


def _loaded(plugins: tuple[str, ...], seconds: float = _SECONDS_FOR_PLUGINS) -> tuple[str, ...]:
    hide_gpus()

    import torch

    from shapefuzz.plugins import load_plugins, located

    # A plugin that ran a parallel op would make every fork hang.
    torch.set_num_threads(1)
    found = tuple(map(located, plugins))

    def give_up(*_: object) -> None:
        raise TimeoutError(f"it is still being imported after {seconds:g}s")

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        load_plugins(found)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return found


def _campaign(context: click.Context, given: dict[str, Any], sweeps: bool) -> int:
    if given["time"] and given["cases"]:
        typed = [
            n for n in ("time", "cases") if context.get_parameter_source(n) == click.core.ParameterSource.COMMANDLINE
        ]
        if len(typed) != 1:
            raise click.UsageError("give --time or --cases, not both")
        given["cases" if typed == ["time"] else "time"] = None
    arcs: set[str] = set()
    if given["coverage"]:
        from shapefuzz.campaign.coverage import arcs_of_importing_torch

        arcs = arcs_of_importing_torch()
    seconds = given["time"] or (None if given["cases"] or sweeps else 60)
    plugins = _loaded(given["plugin"], seconds or _SECONDS_FOR_PLUGINS)

    from shapefuzz.campaign.coordinator import run_campaign
    from shapefuzz.cli.campaigns import settings_of
    from shapefuzz.reports.formats.files import Files
    from shapefuzz.reports.formats.terminal import Terminal

    settings = settings_of(given, seconds, plugins, sweeps)
    terminal = Terminal()
    context.call_on_close(terminal.close)
    # Reading torch's tables, or running a script, may take longer than all the time for cases.
    started = time.monotonic() if settings.target or settings.origins else STARTED
    return run_campaign(settings, [Files(settings.out), terminal], started, arcs).exit_status


@cli.command()
@click.option(
    "--time", type=Duration(), help="How long to run. Severe findings are confirmed even after that. [default: 60s]"
)
@click.option("--paths", type=Names(), help="Paths to compare with eager. [default: all; inductor and aoti from 5m]")
@click.option(
    "--from",
    type=PATH,
    multiple=True,
    metavar="SCRIPT_OR_CASE",
    help="Fuzz the neighbours of what a script compiles, exports or traces, or of a case. Or a folder of those. "
    "A script is run as your own code, with no sandbox.",
)
@options.of_campaigns
@click.pass_context
def run(context: click.Context, /, **given: Any) -> int:
    """Fuzz the installed torch."""
    return _campaign(context, given, sweeps=False)


@cli.command()
@click.option("--time", type=Duration(), help="Stop after this long. [default: when all cells are done]")
@click.option("--paths", type=Names(), help="Paths to compare with eager. [default: all]")
@click.option("--dtypes", type=Names(), help="Such as float16,int8. [default: all]")
@options.of_campaigns
@click.pass_context
def sweep(context: click.Context, /, **given: Any) -> int:
    """Run each op that torch lists, in each dtype and form of call, once. It goes on where it stopped."""
    return _campaign(context, given, sweeps=True)


@cli.command()
@click.argument("targets", metavar="CASE_OR_DIR...", type=PATH, nargs=-1, required=True)
@options.plugin
@options.case_time
@options.case_memory
@click.option("--bisect", is_flag=True, help="Exit as `git bisect run` wants: 0 if FIXED, 1 if it FAILS, and else 125.")
def replay(targets: tuple[Path, ...], plugin: tuple[str, ...], case_time: float, case_memory: int, bisect: bool) -> int:
    """Run stored cases again. Each FAILS, is FIXED, has CHANGED to another failure, or is an ERROR."""
    try:
        from shapefuzz.cli import commands

        outcomes = commands.replay(targets, commands.executor_for(_loaded(plugin), case_time, case_memory))
    except Exception as error:
        if not bisect:
            raise
        # At some commits torch cannot be imported. Git would take any status below 125 for a bad commit.
        click.echo(f"shapefuzz: {type(error).__name__}: {error}", err=True)
        return _SKIP_COMMIT
    if bisect:
        return 1 if "FAILS" in outcomes else 0 if outcomes == {"FIXED"} else _SKIP_COMMIT
    return 2 if "ERROR" in outcomes else int(not outcomes <= {"FIXED"})


@cli.command()
@click.argument("target", metavar="CASE_OR_DIR", type=PATH, default=options.DEFAULT_OUT)
@options.plugin
def show(target: Path, plugin: tuple[str, ...]) -> int:
    """Print a case as Python, or a finding, or all that a campaign has found. Runs nothing."""
    from shapefuzz.cli import commands

    _loaded(plugin)
    return commands.show(target)


@cli.command()
@click.argument("case", type=PATH)
@click.option("--out", type=PATH, help="A folder to write to. [default: NAME-reduced, in this folder]")
@options.plugin
@options.case_time
@options.case_memory
def reduce(case: Path, out: Path | None, plugin: tuple[str, ...], case_time: float, case_memory: int) -> int:
    """Reduce a failing case, and confirm its reproducer."""
    from shapefuzz.cli import commands

    return commands.reduce(case, out, commands.executor_for(_loaded(plugin), case_time, case_memory))


@cli.command(context_settings={"ignore_unknown_options": True})
@click.argument("target", metavar="FILE.py:FUNCTION")
@click.argument("arguments", metavar="[ARGUMENT]...", nargs=-1)
@click.option("--seed", type=int, help="[default: random]")
@click.option("--max-examples", type=click.IntRange(1), help="Calls to try beyond the bounds of each dim.")
@click.option("--backend", type=TEXT, help="The Dynamo backend. [default: aot_eager, then inductor]")
@click.option("--export", is_flag=True, help="Check only the export, over the file's dynamic_shapes.")
@click.option("--shipped", type=PATH, help="Check this .pt2 file in place of a fresh export.")
@click.option("--accept", metavar="ID", multiple=True, help="A finding that should not fail the check.")
@click.option("--time", type=Duration(), help="Start nothing new after this long.")
@click.option("--call-time", type=Duration(), default="10m", show_default=True, help="After this, a call hangs.")
@click.option(
    "--memory", type=click.IntRange(64), help="Megabytes that the check may take. [default: all that is free]"
)
@click.option(
    "--fail-on", type=click.Choice(options.SEVERITIES), default="crash", show_default=True, help=options.FAIL_ON
)
def check(target: str, arguments: tuple[str, ...], **settings: Any) -> int:
    """Check a function or nn.Module of your own, in a child process.

    An ARGUMENT is a tensor such as float32[3,4], or a Python literal. With none, the file has to define
    `example_args`: a tuple, or a function that returns one. It may define `example_kwargs` and `dynamic_shapes` too.
    """
    from shapefuzz.cli.check import check_file

    return check_file(target, arguments, **settings)


@cli.command("list")
@click.argument("what", type=click.Choice(["ops", "paths", "oracles", "subclasses", "known", "faults"]), required=False)
@options.plugin
def list_(what: str | None, plugin: tuple[str, ...]) -> int:
    """List ops, paths, oracles, subclass families, known bugs and planted faults."""
    from shapefuzz.cli import commands

    _loaded(plugin)
    return commands.list_names(what)


@cli.command()
@click.argument("faults", nargs=-1)
@click.option("--time", "seconds", type=Duration(), default="3m", show_default=True, help="For each fault.")
@click.option("--seed", type=int, default=0, show_default=True)
@options.workers
def selftest(faults: tuple[str, ...], seconds: float, seed: int, workers: int) -> int:
    """Plant faults in torch, and show that a blind campaign catches each."""
    from shapefuzz.cli import commands

    return commands.selftest(faults, seconds, seed, workers)


@cli.command()
@options.campaign
@options.baseline
@click.option("--fail-on", type=click.Choice(options.SEVERITIES), help="[default: as in the last run]")
def report(folder: Path, baseline: Path | None, fail_on: str | None) -> int:
    """Write a campaign's reports again from its store."""
    from shapefuzz.cli import commands

    return commands.report(folder, baseline, fail_on)


@cli.command()
@options.campaign
@click.option("--baseline", type=PATH, default="shapefuzz-baseline.toml", show_default=True)
def baseline(folder: Path, baseline: Path) -> int:
    """Accept a campaign's new findings, by adding them to a baseline file."""
    from shapefuzz.cli import commands

    return commands.accept(folder, baseline)


@cli.command()
@click.argument("sources", metavar="DIR...", type=PATH, nargs=-1, required=True)
@click.option("--out", type=PATH, required=True, help="The campaign to merge into.")
def merge(sources: tuple[Path, ...], out: Path) -> int:
    """Merge campaigns, such as shards, into one."""
    from shapefuzz.campaign import merge
    from shapefuzz.cli import commands

    return commands.publish(merge.merge(sources, out))


@cli.command()
@click.argument("folders", metavar="[DIR...]", type=PATH, nargs=-1)
@click.option(
    "--python", "pythons", type=TEXT, multiple=True, required=True, help="An interpreter with torch; oldest first."
)
def compare(folders: tuple[Path, ...], pythons: tuple[str, ...]) -> int:
    """Run campaigns' reproducers under several interpreters: new, fixed, still there."""
    from shapefuzz.cli import commands

    if len(pythons) < 2:
        raise click.UsageError("give --python at least twice")
    return commands.compare(folders or (options.DEFAULT_OUT,), pythons)


def invoke(arguments: list[str] | None = None) -> int:
    try:
        return int(cli.main(arguments, "shapefuzz", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.ClickException as error:
        click.echo(f"shapefuzz: {error.format_message()}", err=True)
    except click.Abort:
        return 130
    except Exception as error:
        from shapefuzz.strategies.errors import UsageError

        plain = isinstance(error, UsageError | OSError)
        click.echo(f"shapefuzz: {error}" if plain else f"{traceback.format_exc()}shapefuzz: harness error", err=True)
    return 2


def pin_hash_seed() -> None:
    """Start again with the seed set, unless it is. Workers and scripts then share it."""
    environment = {**os.environ, **pinned_hash_seed()}
    if environment != dict(os.environ):
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


def main() -> None:
    pin_hash_seed()
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # So that temp folders are removed.
    sys.exit(invoke())
