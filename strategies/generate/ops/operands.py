"""Fills the placeholders of an op template with arguments that are likely to fit."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from shapefuzz.strategies.case.syntax import op_name
from shapefuzz.strategies.draw import chance, integers, mix, pick, pick_distinct, weighted
from shapefuzz.strategies.generate.builder import (
    DTYPE_WEIGHTS,
    CaseBuilder,
    Rejected,
    Value,
    dtype_name,
)
from shapefuzz.strategies.generate.extremes import special_numbers
from shapefuzz.strategies.generate.ops import arithmetic
from shapefuzz.strategies.generate.ops.bodies import draw_lambda
from shapefuzz.strategies.input_kinds.subclass import PLACEMENTS
from shapefuzz.strategies.model import RAMP, Scalar

PLACEHOLDER = re.compile(r"\{(\w+)(?::([^{}]*))?\}")
MAX_INPUTS = 6
_SUBJECTS = {"latest": 9, "any": 7, "new": 1}


class Size(NamedTuple):
    value: int
    code: str


def literal(value: int) -> Size:
    return Size(value, str(value))


def listed(items: list[str] | list[int]) -> str:
    return f"[{', '.join(map(str, items))}]"


class Operands:
    """The draws for one step. `x` is the tensor that the op is about; the rest are made to suit it.

    With `invalid`, operands may not suit. With `from_data`, most ints are read from tensors. `add_inner_op` adds one
    op of a function's body. `position` is an index that stands in for any other.
    """

    def __init__(
        self,
        builder: CaseBuilder,
        template: str,
        invalid: bool = False,
        from_data: bool = False,
        add_inner_op: Callable[[str | None], None] | None = None,
        position: str | None = None,
    ) -> None:
        self.from_data, self.add_inner_op, self.position = from_data, add_inner_op, position
        self.builder, self.draw, self.template, self.invalid = builder, builder.draw, template, invalid
        self.letters: dict[str, Size] = {}
        self.batch: list[Size] = []
        subjects = [found for found in PLACEHOLDER.findall(template) if found[0] in ("x", "float", "own")]
        kind, pattern = subjects[0] if subjects else ("x", "")
        tokens = pattern.split(",") if pattern else ["..."]
        self.x = self._choose_subject(tokens, floats=kind == "float")
        # The ragged size of a jagged tensor is no int; 1 broadcasts against it.
        self.sizes = [
            Size(size, f"{self.x.code}.size({dim})") if type(size) is int else literal(1)
            for dim, size in enumerate(self.x.real.shape)
        ]
        self.rank = len(self.sizes)
        self._bind(tokens)

    def fill(self) -> str:
        return PLACEHOLDER.sub(lambda found: str(FILLERS[found[1]](self, found[2] or "")), self.template)

    def _choose_subject(self, tokens: list[str], floats: bool) -> Value:
        def fits(value: Value) -> bool:
            spread = _spread(tokens, value.real.dim())
            sized = spread is not None and all(
                not token.isdigit() or int(token) == size for token, size in zip(spread, value.real.shape, strict=True)
            )
            return sized and (not floats or value.real.is_floating_point())

        if (focus := self.builder.focus) and fits(focus):
            return focus
        fitting = [value for value in self.builder.tensors if fits(value)]
        source, full = self.draw(weighted(_SUBJECTS)), len(self.builder.inputs) >= MAX_INPUTS
        if fitting and (full or source != "new"):
            return pick(self.draw, fitting[::-1]) if source == "any" else fitting[-1]
        if full:
            raise Rejected
        if tokens == ["..."]:
            sizes = self.draw(self.builder.style.shapes())
        else:
            rank = len(tokens) - (self.draw(integers(0, 1)) if "..." in tokens else 0)
            drawn = zip(_spread(tokens, rank) or [], self.draw(self.builder.style.shapes(rank)), strict=True)
            letters: dict[str, int] = {}
            sizes = [int(t) if t.isdigit() else n if t == "..." else letters.setdefault(t, n) for t, n in drawn]
        return self.builder.add_input(sizes, self.draw(self.builder.style.dtypes(floats)))

    def _bind(self, tokens: list[str]) -> None:
        for token, size in zip(_spread(tokens, self.rank) or [], self.sizes, strict=False):
            if token == "...":
                self.batch.append(size)
            else:
                self.letters[token] = size

    def signed(self, dim: int, rank: int) -> int:
        return dim - rank if self.draw(chance(30)) else dim

    @cached_property
    def dim(self) -> int:
        return pick(self.draw, range(max(self.rank, 1)))

    @property
    def along(self) -> Size:
        return self.sizes[self.dim] if self.rank else literal(1)

    def other_dim(self) -> int:
        others = [dim for dim in range(self.rank) if dim != self.dim] or [0]
        return self.signed(pick(self.draw, others), max(self.rank, 1))

    def some_dims(self, count: int) -> str:
        return listed([self.signed(dim, self.rank) for dim in pick_distinct(self.draw, range(self.rank), count)])

    def letter(self, token: str) -> Size:
        """A capital stands for a small size, such as a kernel's."""
        if token.isdigit():
            return literal(int(token))
        if token not in self.letters:
            size = self.draw(integers(1, 3)) if token.isupper() else min(self.draw(self.builder.style.sizes()), 6)
            self.letters[token] = literal(size)
        return self.letters[token]

    def shape_for(self, pattern: str) -> list[Size]:
        shape: list[Size] = []
        for token in filter(None, pattern.split(",")):
            before, after = self.sizes[: self.dim], self.sizes[self.dim + 1 :]
            if token == "...":
                shape += self.batch
            elif token == "*":
                shape += self.sizes
            elif token == "~":
                kept = self.sizes[self.draw(integers(0, self.rank)) if self.draw(chance(30)) else 0 :]
                shape += [literal(1) if self.draw(chance(15)) else size for size in kept]
            elif token == "-":
                shape += before + after
            elif token in ("@", "^"):
                free = literal(self.draw(self.builder.style.sizes())) if token == "@" else self.letter("i")
                shape += [*before, free, *after] if self.rank else []
            else:
                shape.append(self.letter(token))
        if self.invalid and shape and self.draw(chance(40)):
            dim = pick(self.draw, range(len(shape)))
            shape[dim] = literal(shape[dim].value + 1)
        return shape

    def tensor(self, pattern: str, dtype: str | None = None, values: tuple[float, ...] = RAMP) -> str:
        shape = self.shape_for(pattern)
        sizes = [size.value for size in shape]
        if dtype is None:
            mixed = self.draw(chance(40 if self.invalid else 10))
            dtype = self.draw(self.builder.style.dtypes()) if mixed else dtype_name(self.x.real)
        if values == RAMP:
            alike = self.builder.alike(sizes, dtype)
            if self.draw(chance(75 if self.builder.focus else 35)) and alike:
                return pick(self.draw, alike).code
        if len(self.builder.inputs) < MAX_INPUTS and not self.draw(chance(20)):
            return self.builder.add_input(sizes, dtype, values).code
        maker = "new_ones" if values == RAMP else "new_zeros"
        option = "" if dtype == dtype_name(self.x.real) else f", dtype=torch.{dtype}"
        return self.builder.add_step(f"{self.x.code}.{maker}({listed([s.code for s in shape])}{option})").code

    def index(self, pattern: str) -> str:
        if self.position:
            return self.position
        # Low indices stay in range at the smaller sizes that probes try.
        smallest = min((size.value for size in self.sizes), default=1)
        return self.tensor(pattern, "int64", (0, 1, 1, 0, 1) if smallest > 1 else (0,))

    def int_between(self, low: int, high: int) -> str:
        return self.given(self._size_between(low, high))

    def given(self, code: str) -> str:
        """An int as the op gets it: as it is, or read from data by the program or by the op itself."""
        if not self.from_data or len(self.builder.inputs) >= MAX_INPUTS or not self.draw(chance(75)):
            return code
        form, value = self.draw(weighted(mix(("item", "tensor", "element"), "item"))), self.builder.evaluate(code)
        if form == "item":
            return self.item_equal_to(code)
        if form == "tensor":
            return self.builder.add_input([], "int64", (value,)).code
        return f"{self.builder.add_input([2], 'int64', (value,)).code}[{self.draw(integers(0, 1))}]"

    def _size_between(self, low: int, high: int) -> str:
        """A size expression whose value is in the range, or else a literal."""
        for _ in range(4 if self.draw(chance(75)) else 0):
            form = pick(self.draw, ("{}", "{}", "{}", "{} - 1", "{} + 1", "{} // 2", "2 * {}", "-{}", "1 - {}"))
            code = form.format(self.along.code if self.draw(chance(35)) else arithmetic.size_atom(self.builder))
            if low <= self.builder.evaluate(code) <= high:
                return code
        return str(self.draw(integers(low, max(low, high))))

    def count(self) -> str:
        inputs = self.builder.inputs
        # A program that takes one int as an argument is apt to take others.
        if any(isinstance(spec, Scalar) for spec in inputs) and len(inputs) < MAX_INPUTS and self.draw(chance(40)):
            return self.builder.add_scalar(self.draw(integers(1, 6))).code
        return self.int_between(0 if self.builder.style.empty else 1, 12)

    def reshape(self) -> str:
        codes = [size.code for size in self.sizes]
        match self.draw(weighted(mix(("merge", "split", "unit", "shuffle", "flat"), "merge", "split"))):
            case "merge" if self.rank >= 2:
                dim = pick(self.draw, range(self.rank - 1))
                codes[dim : dim + 2] = [f"{codes[dim]} * {codes[dim + 1]}"]
            case "split" if self.rank:
                codes[self.dim : self.dim + 1] = self.factors()
            case "unit":
                codes.insert(self.draw(integers(0, self.rank)), "1")
            case "shuffle":
                codes = pick_distinct(self.draw, codes)
            case _:
                codes = [f"{self.x.code}.numel()"]
        if self.draw(chance(35)) and codes:
            codes[pick(self.draw, range(len(codes)))] = "-1"
        return listed(codes)

    def factors(self) -> list[str]:
        factor = pick(self.draw, [n for n in (2, 3, 4) if self.along.value % n == 0] or [1])
        return pick_distinct(self.draw, [str(factor), f"{self.along.code} // {factor}"], 2)

    def expansion(self) -> str:
        kept = [self.count() if size.value == 1 else pick(self.draw, (size.code, "-1")) for size in self.sizes]
        return listed([self.count() for _ in range(self.draw(integers(0, 1)))] + kept)

    def subscript(self) -> str:
        def bound(size: int) -> str:
            return self.int_between(-size - 2, size + 2) if self.draw(chance(55)) else ""

        parts = []
        for size in self.sizes[: self.draw(integers(1, 3))]:
            kind = self.draw(weighted(mix(("slice", "all", "int", "new"), "slice")))
            if kind == "slice":
                parts.append(f"{bound(size.value)}:{bound(size.value)}:{pick(self.draw, ('', '', '2', '3'))}")
            elif kind == "int":
                parts.append(self.int_between(-size.value, size.value - 1))
            else:
                parts.append(":" if kind == "all" else "None, :")
        return ", ".join(parts) or "None"

    def parts(self) -> str:
        first = self.int_between(0, self.along.value)
        return f"[{first}, {self.along.code} - ({first})]"

    def number(self) -> str:
        if self.builder.style.extremes and self.draw(chance(40)):
            special = pick(self.draw, special_numbers(dtype_name(self.x.real)))
            if isinstance(special, int) and len(self.builder.inputs) < MAX_INPUTS and self.draw(chance(30)):
                return self.builder.add_scalar(special).code
            return str(special) if math.isfinite(special) else f"float('{special}')"
        return self.count() if self.draw(chance(40)) else pick(self.draw, ("2", "1.5", "-1", "True", "0"))

    def computed(self, forms: dict[str, int]) -> str:
        """Arithmetic on sizes, as a step of its own: a fault in it is then not put down to the op."""
        return self.builder.add_step(arithmetic.expression(self.builder, forms, depth=2)).code

    def item(self) -> str:
        ints = {value.code for value in self.builder.ints}
        items = [step.name for step in self.builder.steps if op_name(step.code) == "item" and step.name in ints]
        if self.draw(chance(60)) and items:
            return pick(self.draw, items)
        return self.item_equal_to(self._size_between(1, 6))

    def item_equal_to(self, code: str) -> str:
        """An int that is read from data, after up to two checks that hold for it."""
        name = self.new_item("int64", self.builder.evaluate(code))
        bounds = (f"{name} >= 0", f"{name} <= {self.along.code}", f"{name} > 0", f"{name} != {self.along.code}")
        relations = (f"{name} == {code}", f"{code} == {name}", f"{name} <= {code}", f"{name} >= {code}")
        true = [check for check in (*bounds, *relations) if self.builder.evaluate(check)]
        for check in pick_distinct(self.draw, true, self.draw(integers(0, 2))):
            self.builder.add_step(f"torch._check({check})")
        return name

    def new_item(self, dtype: str, value: float) -> str:
        # Dynamo guards on the value of a 0-d input, so only that of a 1-d one is unbacked there.
        holder = self.builder.add_input([] if self.draw(chance(25)) else [1], dtype, (value,))
        return self.builder.add_step(f"{holder.code}.item()").code

    def item_and_equality(self) -> tuple[str, str]:
        size = self.count()
        name = self.new_item("int64", self.builder.evaluate(size))
        return name, " == ".join(pick_distinct(self.draw, [name, size], 2))

    def checked_item(self) -> str:
        name, equality = self.item_and_equality()
        self.builder.add_step(f"torch._check({equality})")
        return name

    def equal_to(self, value: int) -> str:
        """An int with this value: an expression of sizes, an argument, or one that is read from data."""
        form = pick(self.draw, ("expression", "expression", "argument", "item"))
        if form == "expression" or len(self.builder.inputs) >= MAX_INPUTS:
            code = arithmetic.expression(self.builder, arithmetic.SIZE_FORMS, depth=1)
            difference = value - self.builder.evaluate(code)
            return f"({code}) {'+-'[difference < 0]} {abs(difference)}" if difference else code
        return self.builder.add_scalar(value).code if form == "argument" else self.item_equal_to(str(value))

    def placements(self) -> str:
        if not hasattr(self.x.real, "device_mesh"):
            raise Rejected
        return listed([pick(self.draw, PLACEMENTS[:3]) for _ in range(self.x.real.device_mesh.ndim)])

    def function(self, parameters: str, alike: bool) -> str:
        """A lambda. Each parameter is like `x`, like a `row` of it, or a `position` along its first dim."""
        x, add_inner_op = self.x.code, self.add_inner_op
        if not add_inner_op:
            raise Rejected
        examples = {"x": x, "row": f"{x}[0]", "position": f"torch.arange({x}.size(0))[0]"}
        # The example for a single parameter is the next step.
        position = f"v{len(self.builder.steps)}" if parameters == "position" else None
        chosen = [examples[parameter] for parameter in parameters.split(",")]
        return draw_lambda(self.builder, chosen, lambda: add_inner_op(position), alike)

    def own(self) -> str:
        """`x`, if it has the members of a drawn class."""
        if not hasattr(self.x.real, "rewrapped"):
            raise Rejected
        return self.x.code

    def empty_out(self) -> str:
        # Dynamo does not take an `out=` that is resized, so no code would be generated.
        if self.builder.style.extremes:
            raise Rejected
        return self.step(".new_zeros([0])")

    def step(self, call: str) -> str:
        return self.builder.add_step(self.x.code + call).code


def _spread(tokens: list[str], rank: int) -> list[str] | None:
    """One token per dim, with `...` repeated as needed; None if the rank does not fit."""
    if "..." not in tokens:
        return tokens if len(tokens) == rank else None
    at, spare = tokens.index("..."), rank - len(tokens) + 1
    return tokens[:at] + ["..."] * spare + tokens[at + 1 :] if spare >= 0 else None


def _memory_format(o: Operands) -> str:
    last = {4: ["channels_last"] * 2, 5: ["channels_last_3d"] * 2}.get(o.rank, [])
    return "torch." + pick(o.draw, ["contiguous_format", "preserve_format", *last])


def _offsets(o: Operands, letter: str) -> str:
    rows = o.letter(letter).value
    return o.builder.add_input([4], "int64", (0, rows // 3, math.ceil(rows / 2), rows)).code


FILLERS: dict[str, Callable[[Operands, str], object]] = {
    "x": lambda o, _: o.x.code,
    "float": lambda o, _: o.x.code,
    "clone": lambda o, _: o.step(".clone()"),
    "out": lambda o, _: o.empty_out(),
    "own": lambda o, _: o.own(),
    "function": lambda o, parameters: o.function(parameters, alike=False),
    "update": lambda o, parameters: o.function(parameters, alike=True),
    "local": lambda o, _: o.step(".to_local()"),
    "tensor": lambda o, shape: o.tensor(shape),
    "optional": lambda o, shape: o.tensor(shape) if o.draw(chance(50)) else None,
    "mask": lambda o, shape: o.tensor(shape, "bool", (1, 0, 1, 1, 0)),
    "index": lambda o, shape: o.index(shape),
    "counts": lambda o, shape: o.tensor(shape, "int64", tuple(pick_distinct(o.draw, (2, 0, 3, 1, 5), 3))),
    "offsets": _offsets,
    "dim": lambda o, _: o.signed(o.dim, max(o.rank, 1)),
    "optional_dim": lambda o, _: o.signed(o.dim, max(o.rank, 1)) if o.draw(chance(75)) else None,
    "other_dim": lambda o, _: o.other_dim(),
    "new_dim": lambda o, _: o.draw(integers(-o.rank - 1, o.rank)),
    "dims": lambda o, _: o.some_dims(0 if o.draw(chance(12)) else o.draw(integers(min(1, o.rank), o.rank))),
    "permutation": lambda o, _: o.some_dims(o.rank),
    "size": lambda o, letter: o.letter(letter).code,
    "count": lambda o, _: o.count(),
    "position": lambda o, _: o.int_between(-o.along.value, o.along.value - 1),
    "length": lambda o, _: o.int_between(min(1, o.along.value), o.along.value),
    "item": lambda o, _: o.item(),
    "float_item": lambda o, _: o.new_item("float32", 1.5),
    "bool_item": lambda o, _: o.new_item("bool", 1),
    "equality": lambda o, _: o.item_and_equality()[1],
    "checked_item": lambda o, _: o.checked_item(),
    "shape": lambda o, _: listed([o.count() for _ in range(o.draw(integers(1, 3)))]),
    "reshape": lambda o, _: o.reshape(),
    "factors": lambda o, _: listed(o.factors()),
    "expansion": lambda o, _: o.expansion(),
    "repeats": lambda o, _: listed([o.int_between(1, 3) for _ in range(o.rank + o.draw(integers(0, 1)))]),
    "parts": lambda o, _: o.parts(),
    "padding": lambda o, _: listed([o.int_between(-1, 3) for _ in range(2 * o.draw(integers(1, 2)))]),
    "subscript": lambda o, _: o.subscript(),
    "number": lambda o, _: o.number(),
    "condition": lambda o, _: arithmetic.expression(o.builder, arithmetic.CONDITION_FORMS, 1),
    "int_expression": lambda o, _: o.computed(arithmetic.INT_FORMS),
    "float_expression": lambda o, _: o.computed(arithmetic.FLOAT_FORMS),
    "placements": lambda o, _: o.placements(),
    "dtype": lambda o, _: "torch." + pick(o.draw, list(DTYPE_WEIGHTS)),
    "format": lambda o, _: _memory_format(o),
    "bool": lambda o, _: o.draw(chance(50)),
    "int": lambda o, bounds: o.given(str(o.draw(integers(*map(int, bounds.split(",")))))),
    "one": lambda o, choices: pick(o.draw, choices.split("|")),
}
