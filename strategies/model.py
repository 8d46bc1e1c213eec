"""The Case: frozen data that says what to run, on which inputs, through which variants."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum

DTYPES = (
    "float32", "float64", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8", "bool",
    "complex64", "complex128",
)  # fmt: skip
DIM_KINDS = ("static", "duck", "dynamic", "unbacked")
VIEWS = ("strided", "unflatten", "slice", "transpose", "select")


class Method(Enum):
    """How a path is exercised."""

    EAGER = "run as it is"
    TRACE = "traced once; the trace is then probed at other inputs"
    COMPILE = "compiled, and called several times; it may compile again"
    EXPORT = "exported once, and called at the inputs that export promises to take"
    RANKS = "run on DTensors with every rank simulated, and held against plain tensors"


# Each path has a module of its name in `oracles/paths/`. Lowest path first; within one, the simplest variant first.
PATH_TABLE = {
    "real": (Method.EAGER, ""),
    "fake": (Method.TRACE, "static symbolic warm with_data cpp refaked"),
    "cached": (Method.TRACE, "static cold warm twin cuda shared"),
    "proxy": (Method.TRACE, "real fake symbolic warm pre_dispatch no_shape_env retraced"),
    "compile": (
        Method.COMPILE,
        "static dynamic marked automatic globals closure attribute in_fake_mode overwritten restarted",
    ),
    "export": (Method.EXPORT, "no_cache nonstrict strict ranged functional decomposed saved module original"),
    "inductor": (Method.COMPILE, "decomposed static dynamic overwritten restarted"),
    "aoti": (Method.EXPORT, "dynamic"),
    "ranks": (Method.RANKS, "local"),
}
PATHS = tuple(PATH_TABLE)
VARIANTS = {path: tuple(f"{path}.{name}" for name in names.split()) for path, (_, names) in PATH_TABLE.items() if names}
ALL_VARIANTS = tuple(name for names in VARIANTS.values() for name in names)

# What may surround a call or an earlier trace; `runtime.state.setting_context` gives each its meaning.
SETTINGS = ("default", "no_grad", "inference_mode", "autocast", "default_float64", "deterministic")
# Options of an earlier trace's ShapeEnv, each the opposite of its default.
SHAPE_ENV_SETTINGS = (
    "allow_scalar_outputs", "allow_dynamic_output_shape_ops", "specialize_zero_one", "duck_shape",
    "prefer_deferred_runtime_asserts_over_guards",
)  # fmt: skip

# A prime number of distinct values, so that no small shape lines up with the cycle.
RAMP = (1, -2, 3, 0, 5, -6, 7, 4, -1, 2, 6)
# Their variance is about the `eps` of a norm, which larger values would drown.
SMALL = tuple(value / 1024 for value in RAMP)
IMAGINARY = (2, 1, -3, 0, -1, 4, 0.5)


def path_of(variant: str) -> str:
    return variant.partition(".")[0]


def method_of(variant_or_path: str) -> Method:
    return PATH_TABLE[path_of(variant_or_path)][0]


def compiles(variant_or_path: str) -> bool:
    return method_of(variant_or_path) in (Method.COMPILE, Method.EXPORT)


class _NotANumber(float):
    """Equal to itself, so that a case which holds it is too."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _NotANumber)

    def __hash__(self) -> int:
        return 0


NAN = _NotANumber("nan")


class Given(tuple[float, ...]):
    """The first values of a user's own tensor. All of them are in the external `name`."""

    name: str


@dataclass(frozen=True)
class Wrapper:
    """One tensor subclass around an input: a registered family and a value for each of its traits."""

    family: str
    traits: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Input:
    """A tensor argument. Its storage holds `values`, repeated, and if it is complex then `imaginary` parts too."""

    name: str
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    dims: tuple[str, ...]
    offset: int = 0
    dtype: str = "float32"
    values: tuple[float, ...] = RAMP
    requires_grad: bool = False
    view: str | None = None
    alias_of: str | None = None
    same_as: str | None = None
    wrappers: tuple[Wrapper, ...] = ()
    imaginary: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.imaginary and "complex" not in self.dtype:
            object.__setattr__(self, "imaginary", ())
        if self.values is not RAMP and any(type(value) is float and value != value for value in self.values):
            object.__setattr__(self, "values", tuple(NAN if value != value else value for value in self.values))


@dataclass(frozen=True)
class Scalar:
    """A Python int argument, traced symbolically."""

    name: str
    value: int


@dataclass(frozen=True)
class State:
    """Python state that the program reads. `literal` is its source, and `holder` says where it is kept.

    The holder is one object for all calls, and only its contents change.
    """

    name: str
    holder: str
    literal: str


@dataclass(frozen=True)
class Setting:
    """One of SETTINGS, in force for the whole call. The program itself does not use this argument."""

    name: str
    setting: str


@dataclass(frozen=True)
class Module:
    """An `nn.Module`, made afresh for each call. `module` is its constructor, such as `Linear(3, 4)`."""

    name: str
    module: str
    training: bool = False
    dtype: str = "float32"

    @property
    def class_name(self) -> str:
        return self.module.partition("(")[0]


Argument = Input | Scalar | State | Setting | Module
Arguments = tuple[Argument, ...]


@dataclass(frozen=True)
class Step:
    """`name = code`, inside `region` if there is one. `grammar` says what code may be.

    The last line of `code` is the expression that gives the value. A block has statements before that.
    """

    name: str
    code: str
    region: str | None = None

    @property
    def returnable(self) -> bool:
        callee = getattr(ast.parse(self.code.rpartition("\n")[2], mode="eval").body, "func", None)
        return self.region != "paused" and getattr(callee, "attr", None) != "_check"

    @property
    def lines(self) -> list[str]:
        *statements, value = filter(None, self.code.split("\n"))
        return [*statements, f"{self.name} = {value}"]

    def __str__(self) -> str:
        return (f"with {self.region}: " if self.region else "") + "\n".join(self.lines)


@dataclass(frozen=True)
class Case:
    """A program and its inputs.

    `probes` are further calls of the same program. `twin` warms the cache for `cached.twin`. `history`
    holds cases that have to run first in the same process. `earlier_traces` has the settings of each trace that fills
    the cache for `cached.shared`.
    """

    inputs: Arguments
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]
    variants: tuple[str, ...] = ("fake.symbolic", "cached.warm", "proxy.symbolic")
    backend: str = "aot_eager"
    probes: tuple[Arguments, ...] = ()
    twin: Case | None = None
    history: tuple[Case, ...] = ()
    earlier_traces: tuple[tuple[str, ...], ...] = ()

    @property
    def calls(self) -> tuple[Arguments, ...]:
        return (self.inputs, *self.probes)

    @property
    def families(self) -> tuple[str, ...]:
        return tuple(sorted({w.family for spec in tensors_of(self.inputs) for w in spec.wrappers}))

    @property
    def has_subclasses(self) -> bool:
        """A Parameter does not count, since torch traces it as a plain tensor."""
        return bool(set(self.families) - {"parameter"})

    @property
    def has_python_state(self) -> bool:
        return any(isinstance(spec, State | Setting) for spec in self.inputs)

    @property
    def modules(self) -> dict[str, Module]:
        return {spec.name: spec for spec in self.inputs if isinstance(spec, Module)}

    def first_steps(self, count: int) -> Case:
        """The case cut short, returning every result that it can."""
        steps = self.steps[:count]
        return replace(self, steps=steps, outputs=tuple(step.name for step in steps if step.returnable))

    def steps_before(self, name: str | None) -> int:
        """The position of the step, or 0 if there is none of that name."""
        return next((position for position, step in enumerate(self.steps) if step.name == name), 0)

    def with_calls(self, calls: list[Arguments]) -> Case:
        return replace(self, inputs=calls[0], probes=tuple(calls[1:]))


def tensors_of(arguments: Arguments) -> Iterator[Input]:
    return (spec for spec in arguments if isinstance(spec, Input))


def needs_gradients(call: Arguments) -> bool:
    return any(spec.requires_grad for spec in tensors_of(call))


def shares_memory(call: Arguments) -> bool:
    return any(spec.alias_of or spec.same_as for spec in tensors_of(call))


def substitute(arguments: Arguments, changed: Argument) -> Arguments:
    return tuple(changed if spec.name == changed.name else spec for spec in arguments)


def unwrapped(arguments: Arguments) -> Arguments:
    return tuple(replace(spec, wrappers=()) if isinstance(spec, Input) else spec for spec in arguments)
