"""Case to Python source. The source that runs is the source that a reproducer prints."""

import builtins
import keyword
import linecache
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType
from typing import Any

from shapefuzz.strategies.case import runtime
from shapefuzz.strategies.input_kinds.layout import contiguous, extent, resized
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.strategies.model import RAMP, Argument, Arguments, Case, Given, Input, Scalar, tensors_of

Program = Callable[..., dict[str, Any]]

REGIONS = {
    "paused": "disable_proxy_modes_tracing()",
    "autocast": "torch.autocast('cpu')",
    "index_mode": "TransformGetItemToIndex()",
}
# How a subclass says that it cannot wrap a tensor.
REFUSALS = (RuntimeError, ValueError, NotImplementedError, AssertionError)
PROGRAM_FILE = "<program"

# Objects of plugins and checks that lifted source refers to by name.
EXTERNALS: dict[str, object] = {}
_RUNTIME = {name: value for name, value in vars(runtime).items() if not name.startswith("__")}


@contextmanager
def externals(names: Mapping[str, object]) -> Iterator[None]:
    before = dict(EXTERNALS)
    EXTERNALS.update(names)
    try:
        yield
    finally:
        EXTERNALS.clear()
        EXTERNALS.update(before)


def is_free_name(name: str) -> bool:
    taken = name in _RUNTIME or name in ("program", "inputs") or hasattr(builtins, name) or keyword.iskeyword(name)
    return name.isidentifier() and not taken and not re.fullmatch(r"[a-z]\d+", name)


def program_lines(case: Case, name: str = "program") -> list[tuple[str, str | None]]:
    """Each line of the program, with the name of the step that it holds."""
    lines: list[tuple[str, str | None]] = [(f"def {name}({', '.join(s.name for s in case.inputs)}):", None)]
    region = None
    for step in case.steps:
        if step.region and step.region != region:
            lines.append((f"    with {REGIONS[step.region]}:", None))
        region = step.region
        lines.append((f"{'    ' * (2 if region else 1)}{step.name} = {step.code}", step.name))
    lines.append((f"    return {{{', '.join(f'{out!r}: {out}' for out in case.outputs)}}}", None))
    return lines


def program_source(case: Case, name: str = "program") -> str:
    return "\n".join(line for line, _ in program_lines(case, name))


def step_at(case: Case, line: int) -> str | None:
    lines = program_lines(case)
    return lines[line - 1][1] if 0 < line <= len(lines) else None


def _base_and_view(spec: Input) -> tuple[Input, str]:
    """For an input that is a view: the tensor that it views, and the call that makes the view."""
    sizes = spec.sizes
    if spec.view == "unflatten" and len(sizes) >= 2:
        base, call = (*sizes[:-2], sizes[-2] * sizes[-1]), f".view({list(sizes)})"
    elif spec.view == "slice" and sizes:
        return resized(spec, (sizes[0] + 1, *sizes[1:])), "[1:]"
    elif spec.view == "transpose" and sizes:
        base, call = sizes[::-1], f".permute({list(range(len(sizes)))[::-1]})"
    elif spec.view == "select":
        base, call = (2, *sizes), "[1]"
    else:
        return spec, ""
    return Input(spec.name, base, contiguous(base), (), 0, spec.dtype, spec.values), call


def tensor_source(spec: Input, call: Arguments = ()) -> str:
    if spec.same_as:
        return spec.same_as
    base, view = _base_and_view(spec)
    geometry = f"{list(base.sizes)}, {list(base.strides)}" + (f", {base.offset}" if base.offset else "")
    if spec.alias_of:
        return f"{spec.alias_of}.as_strided({list(spec.sizes)}, {list(spec.strides)}, {spec.offset})"
    count = max([extent(base), *(extent(other) for other in tensors_of(call) if other.alias_of == spec.name)])
    options = "" if spec.dtype == "float32" else f", torch.{spec.dtype}"
    if spec.values != RAMP:
        options += f", values={spec.values.name if isinstance(spec.values, Given) else list(spec.values)}"
    source = f"filled({count}{options})"
    if base.sizes != (count,) or base.strides != (1,) or spec.view == "strided":
        source += f".as_strided({geometry})" + ("" if spec.view == "strided" else ".detach()")
    rank = len(base.sizes)
    for wrapper in spec.wrappers:
        source = FAMILIES[wrapper.family].wrap(source, dict(wrapper.traits), rank)
    return source + (".requires_grad_()" if spec.requires_grad else "") + view


def argument_source(spec: Argument, call: Arguments) -> str:
    return str(spec.value) if isinstance(spec, Scalar) else tensor_source(spec, call)


def inputs_source(call: Arguments, name: str = "inputs") -> str:
    lines = [f"def {name}():"]
    for spec in call:
        lines.append(f"    {spec.name} = {argument_source(spec, call)}")
    return "\n".join([*lines, f"    return [{', '.join(spec.name for spec in call)}]"])


def class_sources(calls: tuple[Arguments, ...]) -> list[str]:
    wrappers = [wrapper for call in calls for spec in tensors_of(call) for wrapper in spec.wrappers]
    sources = (FAMILIES[wrapper.family].define(dict(wrapper.traits)) for wrapper in wrappers)
    return list(dict.fromkeys(filter(None, sources)))


def dims_of(call: Arguments) -> list[list[str]]:
    """How each argument is to be traced: the kind of each of its dims."""
    return [list(spec.dims) if isinstance(spec, Input) else [] for spec in call]


@lru_cache(4096)
def _compiled(source: str) -> CodeType:
    return compile(source, "<inputs>", "eval")


@lru_cache(256)
def _classes(source: str) -> dict[str, Any]:
    # One class object per source: a second one would fail Dynamo's type guards.
    scope = dict(_RUNTIME)
    exec(compile(source, "<subclass>", "exec"), scope)
    return {name: value for name, value in scope.items() if name not in _RUNTIME and name[0] != "_"}


def namespace(call: Arguments = ()) -> dict[str, Any]:
    scope = {**_RUNTIME, **EXTERNALS}
    for source in class_sources((call,)):
        scope.update(_classes(source))
    return scope


def build_inputs(call: Arguments) -> list[Any]:
    """Fresh real arguments."""
    scope = namespace(call)
    # One at a time, as the lines of `inputs_source`: far more of those recur than whole functions do.
    for spec in call:
        scope[spec.name] = eval(_compiled(argument_source(spec, call)), scope)
    return [scope[spec.name] for spec in call]


def build_program(case: Case) -> Program:
    source = program_source(case) + "\n"
    filename = f"{PROGRAM_FILE} {zlib.crc32(source.encode()):08x}>"
    # Dynamo and tracebacks read the source through linecache.
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    scope = namespace()
    exec(compile(source, filename, "exec"), scope)
    program: Program = scope["program"]
    return program
