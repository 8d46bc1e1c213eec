"""Case to Python source. The source that runs is the source that a reproducer prints."""

import builtins
import itertools
import keyword
import linecache
import re
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, reduce
from types import CodeType, ModuleType
from typing import Any

import torch

from shapefuzz.strategies.case.runtime import autograd, python, state, structure, tensors
from shapefuzz.strategies.input_kinds.registry import kind_of
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.strategies.model import RAMP, Arguments, Case, Input, tensors_of

Program = Callable[..., dict[str, Any]]

REGIONS = {
    "paused": "disable_proxy_modes_tracing()",
    "autocast": "torch.autocast('cpu')",
    "index_mode": "TransformGetItemToIndex()",
    "no_grad": "torch.no_grad()",
}
# How a subclass says that it cannot wrap a tensor.
REFUSALS = (RuntimeError, ValueError, NotImplementedError, AssertionError, IndexError)
PROGRAM_FILE = "<program"

_NUMBERS, _MODULES, _MOST_MODULES = itertools.count(), deque[str](), 500
# Objects of plugins and checks that generated source refers to by name.
EXTERNALS: dict[str, object] = {}
RUNTIME_MODULES = (tensors, state, structure, autograd, python)
_RUNTIME = {
    name: value for module in RUNTIME_MODULES for name, value in vars(module).items() if not name.startswith("__")
}


@contextmanager
def externals(names: Mapping[str, object]) -> Iterator[None]:
    before = dict(EXTERNALS)
    EXTERNALS.update(names)
    try:
        yield
    finally:
        EXTERNALS.clear()
        EXTERNALS.update(before)


def external(dotted_name: str) -> Any:
    name, *attributes = dotted_name.split(".")
    return reduce(getattr, attributes, EXTERNALS[name])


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
        lines += [("    " * (2 if region else 1) + line, step.name) for line in step.lines]
    lines.append((f"    return {{{', '.join(f'{out!r}: {out}' for out in case.outputs)}}}", None))
    return lines


def program_source(case: Case, name: str = "program") -> str:
    """The case's steps as the source of one function."""
    return "\n".join(line for line, _ in program_lines(case, name))


def step_at(case: Case, line: int) -> str | None:
    lines = program_lines(case)
    return lines[line - 1][1] if 0 < line <= len(lines) else None


def inputs_source(call: Arguments, name: str = "inputs") -> str:
    lines = [f"def {name}():"]
    for spec in call:
        lines.append(f"    {spec.name} = {kind_of(spec).source(spec, call)}")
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


@lru_cache(64)
def _one_period(values: str, dtype: torch.dtype) -> torch.Tensor:
    """By the text of the values, since 0 and -0.0 are equal as keys."""
    numbers = eval(values, dict(_RUNTIME))
    return tensors.filled(len(numbers), dtype, numbers)


def _filled(count: int, dtype: torch.dtype = torch.float32, values: Any = RAMP) -> torch.Tensor:
    """As `tensors.filled`, and much faster: a case builds its inputs a few hundred times."""
    if type(values) not in (tuple, list):
        return tensors.filled(count, dtype, values)
    period = _one_period(repr(values), dtype)
    return period.expand(count // len(values) + 1, -1).flatten().narrow_copy(0, 0, count)


def build_inputs(call: Arguments) -> list[Any]:
    """Fresh real arguments, for a case's `inputs` or for one of its `probes`."""
    scope = namespace(call) | {"filled": _filled}
    # One at a time, as the lines of `inputs_source`: far more of those recur than whole functions do.
    for spec in call:
        scope[spec.name] = eval(_compiled(kind_of(spec).source(spec, call)), scope)
    return [scope[spec.name] for spec in call]


def build_program(case: Case) -> Program:
    """A function that takes the case's inputs, and returns its outputs by their names."""
    source = program_source(case) + "\n"
    filename = f"{PROGRAM_FILE} {zlib.crc32(source.encode()):08x}>"
    # Dynamo and tracebacks read the source through linecache.
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    # Dynamo also imports the module that a function's globals name.
    module = ModuleType(f"program_{next(_NUMBERS)}")
    sys.modules[module.__name__] = module
    _MODULES.append(module.__name__)
    if len(_MODULES) > _MOST_MODULES:
        del sys.modules[_MODULES.popleft()]
    vars(module).update(namespace())
    exec(compile(source, filename, "exec"), vars(module))
    program: Program = module.program
    return program
