"""Writes the reference from the source: `python docs/reference_page.py > docs/reference.md`."""

import inspect
from types import ModuleType

import click

import shapefuzz
import shapefuzz.strategies
from shapefuzz.cli.main import cli

_INTRODUCTION = """\
# Reference

Every command and every public name, as the source describes it. `python docs/reference_page.py` writes this page.
[The other pages](../README.md#manual) say how to use them."""
_WIDTH = 110


def _option(option: click.Option) -> str:
    is_choice = isinstance(option.type, click.Choice)
    value = ", ".join(option.type.choices) if is_choice else option.metavar or option.type.name.split()[0].upper()
    default = f" [default: {option.default}]" if option.show_default else ""
    cells = f"`{option.opts[0]}`", "" if option.is_flag else value, f"{option.help or ''}{default}".strip()
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _command(name: str, command: click.Command, earlier: set[str]) -> str:
    arguments = [(part.metavar or part.name.upper()) for part in command.params if isinstance(part, click.Argument)]
    rows = [_option(part) for part in command.params if isinstance(part, click.Option)]
    new, shared = [row for row in rows if row not in earlier], [row.split()[1] for row in rows if row in earlier]
    earlier.update(rows)
    parts = [f"### `{' '.join(['shapefuzz', name, *arguments])}`", inspect.cleandoc(command.help or "")]
    parts += ["\n".join(["| option | value | meaning |", "| --- | --- | --- |", *new])] * bool(new)
    parts += [f"As above: {', '.join(shared)}."] * bool(shared)
    return "\n\n".join(parts)


def _signature(name: str, value: object) -> str:
    signature = inspect.signature(value)
    parameters = [parameter.replace(annotation=inspect.Parameter.empty) for parameter in signature.parameters.values()]
    bare = signature.replace(parameters=parameters, return_annotation=inspect.Signature.empty)
    parts = str(bare)[1:-1].replace("'", '"').split(", ")
    lines = [f"{name}("]
    for position, part in enumerate(parts):
        text = part + ", " * (position < len(parts) - 1)
        lines += ["    "] * (len(lines[-1] + text) > _WIDTH)
        lines[-1] += text
    return "\n".join(line.rstrip() for line in lines) + ")"


def _names(module: ModuleType) -> list[str]:
    entries = []
    for name in sorted(module.__all__, key=lambda name: (name[0].isupper(), name)):
        value = getattr(module, name)
        signature = [f"```text\n{_signature(name, value)}\n```"] if inspect.isfunction(value) else []
        entries.append("\n\n".join([f"### `{name}`", *signature, inspect.cleandoc(value.__doc__)]))
    return [f"## `{module.__name__}`", *entries]


def reference_page() -> str:
    earlier: set[str] = set()
    commands = [_command(name, command, earlier) for name, command in cli.commands.items()]
    return "\n\n".join([_INTRODUCTION, "## Commands", *commands, *_names(shapefuzz), *_names(shapefuzz.strategies)])


if __name__ == "__main__":
    print(reference_page())
