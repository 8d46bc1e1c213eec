"""The public surface as plain data, to hold one release against another."""

import dataclasses
import inspect

import shapefuzz
import shapefuzz.strategies


def _parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, "required" if p.default is p.empty else "optional"] for p in parameters]


def python_names():
    """The parameters of each public function and dataclass, and the members of the other classes."""
    names = {}
    for module in (shapefuzz, shapefuzz.strategies):
        for name in module.__all__:
            value = getattr(module, name)
            takes_arguments = inspect.isfunction(value) or dataclasses.is_dataclass(value)
            members = [key for key in dir(value) if key[0] != "_" and key in vars(value) and inspect.isclass(value)]
            names[f"{module.__name__}.{name}"] = {
                "parameters": _parameters(value) if takes_arguments else [],
                "members": members,
            }
    return names


def command_flags(cli):
    return {name: [flag for p in command.params for flag in p.opts] for name, command in cli.commands.items()}
