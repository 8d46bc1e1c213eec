"""The JSON form of a Case. Case files come from strangers, so every field is checked on the way in."""

import json
import re
from dataclasses import fields
from pathlib import Path
from typing import Any

from shapefuzz.strategies.case.constructs import is_block
from shapefuzz.strategies.case.grammar import read_step, require_new_name
from shapefuzz.strategies.errors import UsageError, known_names, list_of, only_keys, typed
from shapefuzz.strategies.input_kinds.registry import INPUT_KINDS, kind_of
from shapefuzz.strategies.input_kinds.tensor import TENSOR
from shapefuzz.strategies.model import (
    ALL_VARIANTS,
    SETTINGS,
    SHAPE_ENV_SETTINGS,
    Arguments,
    Case,
    Step,
)

FORMAT = 3
MAX_FILE_BYTES = 1 << 20
MAX_STEPS = 200
MAX_INPUTS = 64
MAX_CALLS = 16
MAX_HISTORY = 100
BACKEND = re.compile(r"[A-Za-z_]\w{0,63}")


def _oldest_format(case: Case) -> int:
    """A case is written in the oldest format that holds it, so that older releases can read all they know."""
    formats = [kind_of(spec).format(spec) for call in case.calls for spec in call]
    formats += [_oldest_format(other) for other in (case.twin, *case.history) if other]
    formats += [3 for step in case.steps if is_block(step.code)]
    is_newer = case.earlier_traces or any(step.region == "no_grad" for step in case.steps)
    return max([2 if is_newer else 1, *formats])


def to_json(case: Case) -> dict[str, Any]:
    data: dict[str, Any] = {
        "format": _oldest_format(case),
        "inputs": [kind_of(spec).to_json(spec) for spec in case.inputs],
        "steps": [str(step) for step in case.steps],
        "outputs": list(case.outputs),
        "variants": list(case.variants),
        "backend": case.backend,
        "probes": [[kind_of(spec).to_json(spec) for spec in probe] for probe in case.probes],
        "twin": case.twin and to_json(case.twin),
        "history": [to_json(earlier) for earlier in case.history],
        "earlier_traces": [list(settings) for settings in case.earlier_traces],
    }
    return {key: value for key, value in data.items() if value or key in ("inputs", "outputs")}


def pretty(data: Any, indent: str = "") -> str:
    """JSON with one input or step to a line."""
    flat, inner = json.dumps(data), indent + "  "
    if (
        len(flat) <= 100
        or not isinstance(data, dict | list)
        or {"name", "triggers"} & set(data if type(data) is dict else ())
    ):
        return flat
    if isinstance(data, list):
        return "[\n" + ",\n".join(inner + pretty(item, inner) for item in data) + f"\n{indent}]"
    rows = (f"{inner}{json.dumps(key)}: {pretty(value, inner)}" for key, value in data.items())
    return "{\n" + ",\n".join(rows) + f"\n{indent}}}"


def save_case(case: Case, path: str | Path) -> None:
    """Write the case as JSON, in the oldest format that holds it."""
    Path(path).write_text(pretty(to_json(case)) + "\n", encoding="utf-8")


def read_json(path: str | Path) -> Any:
    try:
        with open(path, "rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    if len(raw) > MAX_FILE_BYTES:
        raise UsageError(f"{path}: the file is larger than the limit of {MAX_FILE_BYTES} bytes")
    try:
        return json.loads(raw)
    except RecursionError:
        raise UsageError(f"{path}: the JSON nests too deeply") from None
    except ValueError as error:
        raise UsageError(f"{path}: truncated or not JSON ({error})") from None


def case_data(path: str | Path) -> Any:
    data = read_json(path)
    return data["case"] if isinstance(data, dict) and "case" in data else data


def load_case(path: str | Path) -> Case:
    """Read a case file, or the case of a catalogue entry. Raises UsageError, a ValueError, if it is bad."""
    data = case_data(path)
    try:
        return from_json(data)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def from_json(data: Any, *, depth: int = 0) -> Case:
    version = typed(typed(data, dict, "a case").get("format"), int, "format")
    if version > FORMAT:
        raise UsageError(f"format {version} is newer than format {FORMAT}; upgrade shapefuzz to read it")
    if version < 1:
        raise UsageError(f"there is no format {version}")
    only_keys(data, ["format", "finding", *(f.name for f in fields(Case))])
    for value in typed(data.get("finding", {}), dict, "finding").values():
        typed(value, str, "each value in finding")
    inputs = _arguments(data.get("inputs"))
    defined = {spec.name for spec in inputs}
    steps: list[Step] = []
    for text in list_of(data.get("steps"), str, "steps", MAX_STEPS):
        steps.append(read_step(text, defined))
        defined.add(steps[-1].name)
        if version < 3 and is_block(steps[-1].code):
            raise UsageError(f"{steps[-1].name} is more than ops and arithmetic, so the case needs format 3")
    if not steps:
        raise UsageError("a case needs at least one step")
    returnable = [step.name for step in steps if step.region != "paused"]
    outputs = known_names(data.get("outputs", returnable), "output", sorted(defined), MAX_STEPS)
    variants = known_names(data.get("variants", list(Case.variants)), "variant", ALL_VARIANTS, len(ALL_VARIANTS))
    if not variants:
        raise UsageError("a case needs at least one variant")
    backend = typed(data.get("backend", Case.backend), str, "backend")
    if not BACKEND.fullmatch(backend):
        raise UsageError(f"{backend[:40]!r} is not the name of a backend")
    probes = tuple(map(_arguments, list_of(data.get("probes", []), list, "probes", MAX_CALLS)))
    if any([(type(s), s.name) for s in probe] != [(type(s), s.name) for s in inputs] for probe in probes):
        raise UsageError("a probe must have the same arguments as the inputs, in the same order")
    history = list_of(data.get("history", []), dict, "history", 0 if depth else MAX_HISTORY)
    if "twin" in data and depth > 1:
        raise UsageError("twins nest deeper than the limit of 2")
    twin = from_json(data["twin"], depth=depth + 1) if "twin" in data else None
    earlier = tuple(from_json(entry, depth=1) for entry in history)
    settings = (*SETTINGS, *SHAPE_ENV_SETTINGS)
    traces = list_of(data.get("earlier_traces", []), list, "earlier_traces", MAX_CALLS)
    earlier_traces = tuple(known_names(names, "setting", settings, len(settings)) for names in traces)
    return Case(inputs, tuple(steps), outputs, variants, backend, probes, twin, earlier, earlier_traces)


def loadable(data: Any) -> Case | None:
    """None for a stored case that needs a plugin, or an op of another release, that this run lacks."""
    try:
        return from_json(data)
    except UsageError:
        return None


def _arguments(data: Any) -> Arguments:
    specs: Arguments = ()
    for entry in list_of(data, dict, "inputs", MAX_INPUTS):
        name = typed(entry.get("name"), str, "the name of an input")
        require_new_name(name, {spec.name for spec in specs})
        kind = next((kind for kind in INPUT_KINDS.values() if kind.key in entry), TENSOR)
        specs += (kind.from_json(name, entry, specs),)
    return specs
