"""Turns a sample from OpInfo or ModuleInfo into a step, with other sizes, layouts, dtypes and arguments."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import torch

from shapefuzz.strategies.case.syntax import names_in, op_name, parse, rewrite
from shapefuzz.strategies.draw import chance, pick
from shapefuzz.strategies.generate.builder import CaseBuilder, Rejected, Value, dtype_name
from shapefuzz.strategies.generate.listings.arguments import FIXED_KEYWORDS, schemas_of
from shapefuzz.strategies.generate.listings.forms import FUNCTION, OUT, written_as
from shapefuzz.strategies.generate.listings.listing import Operand, Sample
from shapefuzz.strategies.generate.ops.operands import Operands
from shapefuzz.strategies.model import RAMP

# Ints under these keywords are no sizes, whatever their value.
_DIM_KEYWORDS = ("dim", "dims", "dim1", "dim2", "axis", "ord", "p")
_MOST_INPUTS = 12
# A polynomial takes time in proportion to its degree, so the largest int would pass for a hang.
_DEGREES = (2, 0, 3, 1, -1, 5, 12)


def is_degree(sample: Sample, position: int) -> bool:
    """The first argument of a polynomial is its variable, which may be a number."""
    call = parse(sample.code) if "_polynomial_" in op_name(sample.code) else None
    return isinstance(call, ast.Call) and any(ast.unparse(degree) == f"t{position}" for degree in call.args[1:])


def _declared(code: str) -> Iterator[tuple[ast.expr, str, str]]:
    """Each argument of the call, with the type and the name that a schema of the op gives it."""
    call = parse(code)
    if not isinstance(call, ast.Call):
        return
    is_method = isinstance(call.func, ast.Attribute) and re.fullmatch(r"t\d+", ast.unparse(call.func.value))
    for schema in schemas_of(op_name(code)):
        names = [argument.name for argument in schema.arguments[bool(is_method) :]]
        given = dict(zip(names, call.args, strict=False)) | {keyword.arg: keyword.value for keyword in call.keywords}
        # Only the text of a schema tells a SymInt from an int.
        for kind, name in re.findall(r"[( ](SymInt|int)\S* (\w+)", str(schema)):
            yield from [(given[name], kind, name)] if name in given else ()


def _modes_in(code: str) -> set[int]:
    """The places of arguments that choose a mode by its number. Eager need not check one, and then returns anything."""
    return {node.col_offset for node, _, name in _declared(code) if name.endswith("_mode")}


@cache
def takes_sizes(name: str) -> bool:
    return any("SymInt" in str(schema) for schema in schemas_of(name))


def _symbolic_ints_in(code: str) -> set[int]:
    """The places of the ints for which the op says that it takes a symbol."""
    arguments = (node for node, kind, _ in _declared(code) if kind == "SymInt")
    return {part.col_offset for node in arguments for part in ast.walk(node) if isinstance(part, ast.Constant)}


def with_size_expressions(sample: Sample) -> Sample | None:
    """Each size argument as an expression of a size of the first operand, with the value that it had."""
    sizes = sample.tensors[0].sizes if sample.tensors else ()
    dim = next((dim for dim, size in enumerate(sizes) if size > 1), None)
    places = _symbolic_ints_in(sample.code)

    def computed(node: ast.expr) -> ast.expr | None:
        is_size = isinstance(node, ast.Constant) and node.col_offset in places and type(node.value) is int
        if dim is None or not is_size or (value := ast.literal_eval(node)) < 2:
            return None
        return parse(f"t0.size({dim}) * 2 {value - 2 * sizes[dim]:+}")

    code = rewrite(sample.code, computed)
    return replace(sample, code=code) if code != sample.code else None


class _Variation:
    """With `level` at 0 it keeps the sample's sizes and values, at 1 its ranks and arguments, and at 2 less."""

    def __init__(self, builder: CaseBuilder, sample: Sample, level: int) -> None:
        self.builder, self.draw, self.sample, self.level = builder, builder.draw, sample, level
        # A module's parameters fix the sizes that its constructor names.
        self.sizes = {int(size): int(size) for size in re.findall(r"\b\d+\b", sample.module)}
        self.size_codes: dict[int, str] = {}
        self.dtypes: dict[str, str] = {}
        self.names: dict[str, str] = {}
        self.computed = _symbolic_ints_in(sample.code) if builder.style.computed_sizes else set()
        # Many ops have overloads for a Python number, which samples seldom use.
        as_number = level == 2 and len(sample.tensors) == 2 and not sample.module and self.draw(chance(15))
        number_at = pick(self.draw, (1, 0)) if as_number else None
        for position, operand in enumerate(sample.tensors):
            if position == number_at:
                self.names[f"t{position}"] = pick(self.draw, ("2", "0", "-1", "0.5", "True"))
                continue
            value = (position == 0 and self._at_hand(operand)) or self._new(operand, position)
            self.names[f"t{position}"] = value.code
            self.dtypes.setdefault(operand.dtype, dtype_name(value.real))
            for dim, (old, new) in enumerate(zip(operand.sizes, value.real.shape, strict=False)):
                if old > 1:
                    self.sizes.setdefault(old, new)
                    self.size_codes.setdefault(old, f"{value.code}.size({dim})")
        if sample.module:
            self.names["m0"] = builder.add_module(sample.module, self.dtypes.get("float32", "float32")).code

    def _at_hand(self, operand: Operand) -> Value | None:
        any_rank = self.level == 2 and len(self.sample.tensors) == 1
        plain = [value for value in self.builder.tensors if not value.real.is_nested]
        fitting = [value for value in plain if any_rank or value.real.dim() == len(operand.sizes)]
        fitting.sort(key=lambda value: value is self.builder.focus)
        return fitting[-1] if fitting and self.level else None

    def _size(self, old: int) -> int:
        if not self.level or old < 2:
            return old
        # Samples use one size for many dims, of which only some have to agree.
        if self.level == 2 and self.draw(chance(20)):
            return self.draw(self.builder.style.sizes())
        return self.sizes.setdefault(old, self.draw(self.builder.style.sizes()))

    def _new(self, operand: Operand, position: int) -> Value:
        sizes = [self._size(size) for size in operand.sizes]
        dtype = self.dtypes.get(operand.dtype, operand.dtype)
        if self.level == 2 and self.draw(chance(8 if position else 35)):
            dtype = self.draw(self.builder.style.dtypes())
        is_data = operand.dtype == self.sample.tensors[0].dtype and not is_degree(self.sample, position)
        alike = self.builder.alike(sizes, dtype) if self.builder.focus and self.level and is_data else []
        if self.draw(chance(75 if alike else 0)):
            return pick(self.draw, alike)
        values = tuple(operand.values)
        if self.level and operand.dtype == "int64" and position:
            values = tuple(int(value) % 2 for value in values[:5])
        elif is_degree(self.sample, position):
            values = _DEGREES
        elif self.level:
            values = values[:7] if operand.dtype == "bool" or self.draw(chance(20)) else RAMP
        if len(self.builder.inputs) >= _MOST_INPUTS:
            return self.builder.add_step(f"torch.ones({sizes}, dtype=torch.{dtype})")
        return self.builder.add_input(sizes, dtype, values)

    def _size_code(self, size: int) -> str | None:
        """A factory has no tensor to take a size from, so it is given one."""
        if not self.sample.tensors and size not in self.size_codes:
            self.size_codes[size] = f"{self.builder.add_input([self._size(size)], 'float32').code}.size(0)"
        return self.size_codes.get(size)

    def _argument(self, node: ast.expr, keyword: str | None) -> ast.expr | None:
        match node:
            case ast.Constant(value=int(number)) if node.col_offset in self.computed and self.draw(chance(75)):
                return parse(Operands(self.builder, "{x}").equal_to(self.sizes.get(number, number)))
            case ast.Name(id=name) if name in self.names:
                return parse(self.names[name])
            case ast.Constant(value=bool(flag)) if keyword and keyword not in FIXED_KEYWORDS:
                return ast.Constant(not flag) if self.level == 2 and self.draw(chance(25)) else None
            case ast.Constant(value=int(number)) if not isinstance(number, bool):
                is_size = 1 < number < 200 and keyword not in _DIM_KEYWORDS
                wanted = self.level or not self.sample.tensors
                if is_size and wanted and (number > 3 or self.draw(chance(50))) and (code := self._size_code(number)):
                    return parse(code)
                if self.level == 2 and self.draw(chance(12)):
                    return ast.Constant(max(0, number + pick(self.draw, (-1, 1))))
        return None

    def code(self) -> str:
        keywords = {
            node.col_offset: keyword.arg
            for keyword in getattr(parse(self.sample.code), "keywords", ())
            for node in ast.walk(keyword.value)
            if isinstance(node, ast.Constant)
        }
        modes = _modes_in(self.sample.code)
        return rewrite(
            self.sample.code,
            lambda node: None if node.col_offset in modes else self._argument(node, keywords.get(node.col_offset)),
        )


def _in_form(builder: CaseBuilder, code: str, form: str) -> str:
    """`out=` is a tensor at hand that shares no storage with an operand, since few ops say what they do then."""
    outs: list[str] = []
    if form == OUT:
        result = builder.add_step(code)
        operands = [value for value in builder.tensors if names_in(value.code) & names_in(code)]
        if not torch.is_tensor(result.real):
            raise Rejected
        del builder.steps[-1], builder.values[-1]
        sizes, dtype = list(result.real.shape), dtype_name(result.real)
        apart = [value for value in builder.alike(sizes, dtype) if not any(map(value.shares_storage, operands))]
        outs = [(pick(builder.draw, apart) if apart else builder.add_input(sizes, dtype)).code]
    if written := written_as(form, code, (), outs):
        return written
    raise Rejected


def add_sample(builder: CaseBuilder, samples: Sequence[Sample], form: str = FUNCTION) -> bool:
    """Add the op, coming closer to its samples each time that eager refuses. Returns whether it did."""
    rank = builder.focus.real.dim() if builder.focus else None
    samples = [sample for sample in samples if [len(t.sizes) for t in sample.tensors[:1]] == [rank]] or samples

    def add(level: int) -> None:
        builder.add_step(_in_form(builder, _Variation(builder, pick(builder.draw, samples), level).code(), form))

    return any(builder.attempt(partial(add, level)) for level in (2, 2, 1, 1, *[0, 0] * (not builder.focus)))
