"""Python state and global settings as arguments, so that they can change from one call to the next."""

import ast
from dataclasses import replace
from typing import Any

from shapefuzz.strategies.errors import UsageError, only_keys, require_known, typed
from shapefuzz.strategies.input_kinds.base import InputKind
from shapefuzz.strategies.model import SETTINGS, Arguments, Setting, State

# For each holder, how a program reads it. `runtime.state.holding` fills it.
READS = {
    "argument": "{}",
    "list": "{}[0]",
    "dict": "{}['value']",
    "attribute": "{}.value",
    "class_attribute": "{}.value",
    "class": "{}.value",
    "module_attribute": "{}.value",
    "nn_attribute": "{}.value",
    "default": "{}()",
    "closure": "{}()",
    "global": "{}()",
    "callable": "{}()",
    "random": "{}.random()",
}
_LONGEST_LITERAL = 100


def _state_from_json(name: str, data: dict[str, Any], earlier: Arguments) -> State:
    only_keys(data, ["name", "holder", "literal"])
    require_known("holder", data["holder"], READS)
    text = typed(data.get("literal"), str, f"{name}.literal")
    if len(text) > _LONGEST_LITERAL:
        raise UsageError(f"{name}.literal has {len(text)} characters; the limit is {_LONGEST_LITERAL}")
    try:
        ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        raise UsageError(f"{name}.literal must be a Python literal such as 1.5 or 'floor', not {text!r}") from None
    return State(name, data["holder"], ast.unparse(ast.parse(text.strip(), mode="eval")))


def _setting_from_json(name: str, data: dict[str, Any], earlier: Arguments) -> Setting:
    only_keys(data, ["name", "setting"])
    require_known("setting", data["setting"], SETTINGS)
    return Setting(name, data["setting"])


def _state_source(spec: State, call: Arguments) -> str:
    return spec.literal if spec.holder == "argument" else f"holding({spec.holder!r}, {spec.name!r}, {spec.literal})"


STATE = InputKind(State, "holder", "s", _state_from_json, _state_source, format=lambda spec: 2)
SETTING = InputKind(
    Setting, "setting", "g", _setting_from_json, lambda spec, call: f"setting({spec.setting!r})",
    shrink=lambda spec: [replace(spec, setting="default")], format=lambda spec: 2,
)  # fmt: skip
