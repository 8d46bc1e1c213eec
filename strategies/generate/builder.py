"""A case under construction. Each step runs on real tensors as it is added, so programs are valid."""

import ast
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import torch
from hypothesis import strategies as st

from shapefuzz.strategies.case.constructs import is_block
from shapefuzz.strategies.case.limits import LimitExceeded, value_of
from shapefuzz.strategies.case.source import REFUSALS, REGIONS, build_inputs, namespace
from shapefuzz.strategies.case.syntax import ancestors, printed
from shapefuzz.strategies.draw import chance, integers, mix, pick, pick_distinct, weighted
from shapefuzz.strategies.generate import extremes
from shapefuzz.strategies.generate.ops.division import refusing_overflow
from shapefuzz.strategies.generate.probes import free_sizes
from shapefuzz.strategies.input_kinds.layout import contiguous, laid_out, layouts, nominal_numel
from shapefuzz.strategies.input_kinds.module import FLOAT_DTYPES
from shapefuzz.strategies.model import DTYPES, IMAGINARY, RAMP, Argument, Case, Input, Module, Scalar, Step

MAX_ELEMENTS = 6000
_MAX_ELEMENTS_OF_LONG = 20_000
MAX_SCALAR = 1 << 40
_MOST_PARTS, _MOST_PARTS_OF_A_BLOCK = 12, 80

DTYPE_WEIGHTS = mix(
    (
        "float32", "int64", "float64", "bool", "complex64", "int32", "float16", "bfloat16", "uint8", "int8",
        "complex128",
    ),
    "float32",
)  # fmt: skip
RANK_WEIGHTS = mix((1, 2, 3, 4, 5, 0), 2, 3)
SIZE_WEIGHTS = {2: 20, 3: 20, 4: 16, 5: 11, 6: 9, 1: 11, 7: 4, 8: 4, 9: 2, 12: 2, 17: 1}
_SIZE_WEIGHTS_WITH_0 = {**SIZE_WEIGHTS, 0: 43}
_SIZE_WEIGHTS_WITH_LONG = dict.fromkeys(extremes.LONG_SIZES, 3) | SIZE_WEIGHTS
_FACTOR_WEIGHTS = mix((1, 2, 3, 4), 1)


class Rejected(Exception):
    """The step being drawn does not fit the values at hand."""


class EagerRefused(Rejected):
    """Eager raised on the step being drawn."""

    def __init__(self, step: Step) -> None:
        self.step = step


@dataclass(frozen=True)
class Value:
    code: str
    real: Any
    paused: bool = False

    def shares_storage(self, other: "Value") -> bool:
        """It goes by views, since a subclass has no storage of its own to ask about."""
        bases = [value.real if value.real._base is None else value.real._base for value in (self, other)]
        return bases[0] is bases[1]


@dataclass(frozen=True)
class Style:
    """What the inputs of one case have in common.

    At most `symbolic_sizes` distinct sizes are symbolic. A trace costs about twice as much for each further one.
    With a `unit`, sizes are multiples of it. With `extremes`, sizes, types and numbers are those of that module.
    With `computed_sizes`, the size arguments of listed ops are expressions, or are read from data.
    """

    dim_kinds: tuple[str, ...] = ("dynamic",)
    empty: bool = False
    gradients: bool = False
    plain_layouts: bool = False
    max_rank: int = 5
    symbolic_sizes: int | None = None
    unit: int | None = None
    extremes: bool = False
    computed_sizes: bool = False
    wrap: Callable[[st.DrawFn, Input], Input] = lambda draw, spec: spec

    @property
    def max_elements(self) -> int:
        return _MAX_ELEMENTS_OF_LONG if self.extremes else MAX_ELEMENTS

    def sizes(self) -> st.SearchStrategy[int]:
        if self.unit:
            return weighted({self.unit * factor: weight for factor, weight in _FACTOR_WEIGHTS.items()})
        if self.extremes:
            return weighted(_SIZE_WEIGHTS_WITH_LONG)
        return weighted(_SIZE_WEIGHTS_WITH_0 if self.empty else SIZE_WEIGHTS)

    def shapes(self, rank: int | None = None) -> st.SearchStrategy[list[int]]:
        return _long_shapes(rank, self.max_rank) if self.extremes else _shapes(self.sizes(), rank, self.max_rank)

    def dtypes(self, floats: bool = False) -> st.SearchStrategy[str]:
        weights = extremes.DTYPE_WEIGHTS if self.extremes else DTYPE_WEIGHTS
        return weighted({name: weight for name, weight in weights.items() if "float" in name} if floats else weights)


@cache
@st.composite
def _shapes(draw: st.DrawFn, sizes: st.SearchStrategy[int], rank: int | None, max_rank: int) -> list[int]:
    rank = min(draw(weighted(RANK_WEIGHTS)), max_rank) if rank is None else rank
    shape = [draw(sizes) for _ in range(rank)]
    return [min(size, 5) for size in shape] if rank > 3 else shape


@cache
@st.composite
def _long_shapes(draw: st.DrawFn, rank: int | None, max_rank: int) -> list[int]:
    """One dim is long, and a second one at times: tiling takes two."""
    shape = draw(_shapes(weighted(SIZE_WEIGHTS), rank, max_rank))
    for dim in pick_distinct(draw, range(len(shape))[::-1], min(len(shape), draw(integers(1, 2)))):
        room = _MAX_ELEMENTS_OF_LONG * shape[dim] // math.prod(shape)
        shape[dim] = pick(draw, [size for size in extremes.LONG_SIZES if size <= room] or [shape[dim]])
    return shape


def dtype_name(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


@dataclass
class CaseBuilder:
    """It lives inside one composite strategy, whose `draw` it holds.

    `announce` hears of each step before it runs, so that a crash while drawing still leaves a case.
    """

    draw: st.DrawFn
    style: Style
    announce: Callable[[Case], None] | None = None
    inputs: list[Argument] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)
    region: str | None = None
    focus: Value | None = None  # The tensor that the next op is to be about, if it fits.
    lambdas: int = 0  # How many bodies of functions are being drawn, one inside the other.
    free_inputs: set[str] = field(default_factory=set)  # Those whose values may be anything, unlike indices.
    scope: dict[str, Any] = field(default_factory=namespace)

    @property
    def tensors(self) -> list[Value]:
        # A tensor made while tracing is paused would be a constant outside the region.
        inside = self.region == "paused"
        return [v for v in self.values if isinstance(v.real, torch.Tensor) and (inside or not v.paused)]

    @property
    def ints(self) -> list[Value]:
        return [value for value in self.values if type(value.real) is int]

    def alike(self, sizes: Sequence[int], dtype: str) -> list[Value]:
        return [value for value in self.tensors if list(value.real.shape) == sizes and dtype_name(value.real) == dtype]

    def evaluate(self, code: str) -> Any:
        return eval(code, self.scope)

    def add_input(self, sizes: list[int], dtype: str, values: tuple[float, ...] = RAMP) -> Value:
        if nominal_numel(sizes) > self.style.max_elements:
            raise Rejected
        draw, style = self.draw, self.style
        name = f"x{len(self.inputs)}"
        if values == RAMP or "float" in dtype:
            self.free_inputs.add(name)
        if style.extremes and values == RAMP:
            values = draw(extremes.contents(dtype))
        dims = tuple(pick(draw, style.dim_kinds) if style.dim_kinds[1:] else style.dim_kinds[0] for _ in sizes)
        gradients = style.gradients and "float" in dtype
        spec = Input(name, tuple(sizes), contiguous(sizes), dims, 0, dtype, values, gradients, imaginary=IMAGINARY)
        if not style.plain_layouts:
            spec = replace(laid_out(spec, draw(layouts(len(sizes)))), view="strided" if draw(chance(8)) else None)
        spec = style.wrap(draw, spec)
        return self.add_argument(self._with_few_symbols(spec))

    def _with_few_symbols(self, spec: Input) -> Input:
        """It goes by value, since a static dim would specialise a symbolic one that has to equal it."""
        if self.style.symbolic_sizes is None:
            return spec
        kept = [size for size in free_sizes(tuple(self.inputs)) if size > 1][: self.style.symbolic_sizes]
        new = [size for size in dict.fromkeys(spec.sizes) if size > 1 and size not in kept]
        room = self.style.symbolic_sizes - len(kept)
        kept += [0, 1, *(new if len(new) <= room else pick_distinct(self.draw, new, room))]
        kinds = zip(spec.sizes, spec.dims, strict=True)
        return replace(spec, dims=tuple(kind if size in kept else "static" for size, kind in kinds))

    def add_scalar(self, value: int) -> Value:
        return self.add_argument(Scalar(f"n{len(self.inputs)}", value))

    def add_module(self, constructor: str, dtype: str) -> Value:
        if dtype not in FLOAT_DTYPES:
            raise Rejected
        return self.add_argument(Module(f"m{len(self.inputs)}", constructor, self.draw(chance(50)), dtype))

    def add_argument(self, spec: Argument) -> Value:
        if self.announce and isinstance(spec, Input) and spec.wrappers:  # Building a subclass runs its code.
            self.announce(Case((spec,), (Step("v0", f"{spec.name}.clone()"),), ()))
        try:
            (real,) = build_inputs((spec,))
        except REFUSALS as error:
            raise Rejected from error
        self.inputs.append(spec)
        self.scope[spec.name] = real
        self.values.append(Value(spec.name, real))
        return self.values[-1]

    def add_step(self, code: str, region: str | None = None) -> Value:
        step = Step(f"v{len(self.steps)}", printed(ast.parse(code)), region or self.region)
        if self.announce:
            self.announce(Case(tuple(self.inputs), (*self.steps, step), ()))
        try:
            with refusing_overflow([step]), self.evaluate(REGIONS[step.region]) if step.region else nullcontext():
                self.scope[step.name] = value_of(step.code, self.scope)
        except LimitExceeded as error:
            raise Rejected from error
        except Exception as error:
            raise EagerRefused(step) from error
        result = Value(step.name, self.scope[step.name], paused=step.region == "paused")
        parts = list(_parts(result))
        most_parts = _MOST_PARTS_OF_A_BLOCK if is_block(step.code) else _MOST_PARTS
        if len(parts) > most_parts or not all(_is_modest(part.real, self.style.max_elements) for part in parts):
            raise Rejected
        self.steps.append(step)
        self.values.extend(parts)
        return result

    def attempt(self, add: Callable[[], object], keep_invalid: bool = False) -> bool:
        """Run `add`, and take back what it added if it does not fit. An invalid step may be kept."""
        marks = len(self.inputs), len(self.steps), len(self.values)
        try:
            add()
        except Rejected as rejected:
            if keep_invalid and isinstance(rejected, EagerRefused):
                self.steps.append(rejected.step)
                return True
            self.free_inputs -= {spec.name for spec in self.inputs[marks[0] :]}
            del self.inputs[marks[0] :], self.steps[marks[1] :], self.values[marks[2] :]
            return False
        return True

    def finish(self) -> Case:
        if not self.steps:
            self.steps.append(Step("v0", f"{self.inputs[0].name}.dim()"))
        used = ancestors(self.steps, (step.name for step in self.steps))
        outputs = tuple(s.name for s in self.steps if s.returnable)
        return Case(tuple(spec for spec in self.inputs if spec.name in used), tuple(self.steps), outputs)


def _parts(value: Value) -> Iterator[Value]:
    if isinstance(value.real, tuple | list):
        for position, item in enumerate(value.real):
            yield from _parts(Value(f"{value.code}[{position}]", item, value.paused))
    else:
        yield value


def _is_modest(real: Any, max_elements: int) -> bool:
    if isinstance(real, torch.Tensor):
        dense = real.layout in (torch.strided, torch.jagged) and dtype_name(real) in DTYPES
        return dense and real.dim() <= 6 and real.numel() <= max_elements
    return real is None or (isinstance(real, int | float) and abs(real) < MAX_SCALAR)
