"""The JSON form of a Case. Case files come from strangers, so every field is checked on the way in."""

import json
import math
import re
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import torch

from shapefuzz.strategies.case.grammar import read_step, require_new_name
from shapefuzz.strategies.errors import UsageError, require_known
from shapefuzz.strategies.input_kinds.layout import contiguous, extent
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.strategies.model import (
    ALL_VARIANTS,
    DIM_KINDS,
    DTYPES,
    RAMP,
    VIEWS,
    Argument,
    Arguments,
    Case,
    Input,
    Scalar,
    Step,
    Wrapper,
    tensors_of,
)

FORMAT = 1
MAX_FILE_BYTES = 1 << 20
MAX_TENSOR_BYTES = 1 << 24
MAX_STEPS = 200
MAX_INPUTS = 64
MAX_CALLS = 16
MAX_HISTORY = 100
MAX_RANK = 8
MAX_WRAPPERS = 3
BACKEND = re.compile(r"[A-Za-z_]\w{0,63}")

T = TypeVar("T")


def to_json(case: Case) -> dict[str, Any]:
    data: dict[str, Any] = {
        "format": FORMAT,
        "inputs": [_argument_to_json(spec) for spec in case.inputs],
        "steps": [str(step) for step in case.steps],
        "outputs": list(case.outputs),
        "variants": list(case.variants),
        "backend": case.backend,
        "probes": [[_argument_to_json(spec) for spec in probe] for probe in case.probes],
        "twin": case.twin and to_json(case.twin),
        "history": [to_json(earlier) for earlier in case.history],
    }
    return {key: value for key, value in data.items() if value or key in ("inputs", "outputs")}


def _argument_to_json(spec: Argument) -> dict[str, Any]:
    data = {f.name: getattr(spec, f.name) for f in fields(spec) if getattr(spec, f.name) != f.default}
    if isinstance(spec, Input):
        if spec.strides == contiguous(spec.sizes):
            del data["strides"]
        if spec.wrappers:
            data["wrappers"] = [{"family": w.family, **dict(w.traits)} for w in spec.wrappers]
    return {key: list(value) if isinstance(value, tuple) else value for key, value in data.items()}


def pretty(data: Any, indent: str = "") -> str:
    """JSON with one input or step to a line."""
    flat, inner = json.dumps(data), indent + "  "
    if len(flat) <= 100 or not isinstance(data, dict | list) or "name" in data:
        return flat
    if isinstance(data, list):
        return "[\n" + ",\n".join(inner + pretty(item, inner) for item in data) + f"\n{indent}]"
    rows = (f"{inner}{json.dumps(key)}: {pretty(value, inner)}" for key, value in data.items())
    return "{\n" + ",\n".join(rows) + f"\n{indent}}}"


def save_case(case: Case, path: str | Path) -> None:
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
    version = _typed(_typed(data, dict, "a case").get("format"), int, "format")
    if version > FORMAT:
        raise UsageError(f"format {version} is newer than format {FORMAT}; upgrade shapefuzz to read it")
    if version < 1:
        raise UsageError(f"there is no format {version}")
    _only_keys(data, ["format", "finding", *(f.name for f in fields(Case))])
    for value in _typed(data.get("finding", {}), dict, "finding").values():
        _typed(value, str, "each value in finding")
    inputs = _arguments(data.get("inputs"))
    defined = {spec.name for spec in inputs}
    steps: list[Step] = []
    for text in _items(data.get("steps"), str, "steps", MAX_STEPS):
        steps.append(read_step(text, defined))
        defined.add(steps[-1].name)
    if not steps:
        raise UsageError("a case needs at least one step")
    returnable = [step.name for step in steps if step.region != "paused"]
    outputs = _names(data.get("outputs", returnable), "output", sorted(defined), MAX_STEPS)
    variants = _names(data.get("variants", list(Case.variants)), "variant", ALL_VARIANTS, len(ALL_VARIANTS))
    if not variants:
        raise UsageError("a case needs at least one variant")
    backend = _typed(data.get("backend", Case.backend), str, "backend")
    if not BACKEND.fullmatch(backend):
        raise UsageError(f"{backend[:40]!r} is not the name of a backend")
    probes = tuple(map(_arguments, _items(data.get("probes", []), list, "probes", MAX_CALLS)))
    if any([(type(s), s.name) for s in probe] != [(type(s), s.name) for s in inputs] for probe in probes):
        raise UsageError("a probe must have the same arguments as the inputs, in the same order")
    history = _items(data.get("history", []), dict, "history", 0 if depth else MAX_HISTORY)
    if "twin" in data and depth > 1:
        raise UsageError("twins nest deeper than the limit of 2")
    twin = from_json(data["twin"], depth=depth + 1) if "twin" in data else None
    earlier = tuple(from_json(entry, depth=1) for entry in history)
    return Case(inputs, tuple(steps), outputs, variants, backend, probes, twin, earlier)


def loadable(data: Any) -> Case | None:
    """None for a stored case that needs a plugin, or an op of another release, that this run lacks."""
    try:
        return from_json(data)
    except UsageError:
        return None


def _typed(value: Any, kind: type[T], what: str) -> T:
    if type(value) is not kind:
        found = "missing" if value is None else f"{type(value).__name__} {str(value)[:30]!r}"
        raise UsageError(f"{what} must be of type {kind.__name__}, but is {found}")
    return value


def _items(value: Any, kind: type[T], what: str, limit: int) -> tuple[T, ...]:
    if len(_typed(value, list, what)) > limit:
        raise UsageError(f"{what} has {len(value)} entries; the limit is {limit}")
    return tuple(_typed(item, kind, f"each of {what}") for item in value)


def _names(value: Any, what: str, known: tuple[str, ...] | list[str], limit: int) -> tuple[str, ...]:
    names = _items(value, str, f"{what}s", limit)
    for name in names:
        require_known(what, name, known)
    return names


def _only_keys(data: dict[str, Any], keys: list[str]) -> None:
    for key in data:
        require_known("key", key, keys)


def _arguments(data: Any) -> Arguments:
    specs: Arguments = ()
    for entry in _items(data, dict, "inputs", MAX_INPUTS):
        name = _typed(entry.get("name"), str, "the name of an input")
        require_new_name(name, {spec.name for spec in specs})
        specs += (_scalar(name, entry) if "value" in entry else _input(name, entry, specs),)
    return specs


def _scalar(name: str, data: dict[str, Any]) -> Scalar:
    _only_keys(data, [f.name for f in fields(Scalar)])
    if abs(_typed(data["value"], int, f"{name}.value")) >= 1 << 63:
        raise UsageError(f"{name}.value is beyond the limit of 64 bits")
    return Scalar(name, data["value"])


def _input(name: str, data: dict[str, Any], earlier: Arguments) -> Input:
    _only_keys(data, [f.name for f in fields(Input)])
    sizes = _items(data.get("sizes"), int, f"{name}.sizes", MAX_RANK)
    values = _typed(data.get("values", list(RAMP)), list, f"{name}.values")
    if not values or not all(type(v) in (int, float) and abs(v) < 1 << 63 for v in values):
        raise UsageError(f"{name}.values must be one or more finite numbers")
    spec = Input(
        name,
        sizes,
        _items(data.get("strides", list(contiguous(sizes))), int, f"{name}.strides", MAX_RANK),
        _names(data.get("dims", ["dynamic"] * len(sizes)), "dim kind", DIM_KINDS, MAX_RANK),
        _typed(data.get("offset", 0), int, f"{name}.offset"),
        data.get("dtype", "float32"),
        tuple(values),
        _typed(data.get("requires_grad", False), bool, f"{name}.requires_grad"),
        data.get("view"),
        data.get("alias_of"),
        data.get("same_as"),
        tuple(map(_wrapper, _items(data.get("wrappers", []), dict, f"{name}.wrappers", MAX_WRAPPERS))),
    )
    require_known("dtype", spec.dtype, DTYPES)
    if spec.view is not None:
        require_known("view", spec.view, VIEWS)
    for other in (spec.alias_of, spec.same_as):
        if other is not None:
            require_known("earlier input", other, [tensor.name for tensor in tensors_of(earlier)])
    if not len(sizes) == len(spec.strides) == len(spec.dims):
        raise UsageError(f"{name} needs one stride and one dim kind for each of its {len(sizes)} sizes")
    if min((*sizes, *spec.strides, spec.offset)) < 0:
        raise UsageError(f"{name} has a negative size, stride or offset")
    elements = max(extent(spec), math.prod(max(size, 1) for size in sizes))
    if elements * getattr(torch, spec.dtype).itemsize > MAX_TENSOR_BYTES:
        raise UsageError(f"{name} is larger than the limit of {MAX_TENSOR_BYTES} bytes for a tensor")
    return spec


def _wrapper(data: dict[str, Any]) -> Wrapper:
    require_known("subclass family", data.get("family"), FAMILIES)
    choices = FAMILIES[data["family"]].traits
    _only_keys(data, ["family", *choices])
    traits = tuple((trait, data.get(trait, options[0])) for trait, options in choices.items())
    for trait, value in traits:
        require_known(trait, value, choices[trait])
    return Wrapper(data["family"], traits)
