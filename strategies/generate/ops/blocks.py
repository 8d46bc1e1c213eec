"""Draws a block of Python from the table, as one step."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from textwrap import indent

from shapefuzz.strategies.case.constructs import own_names
from shapefuzz.strategies.case.syntax import names_in, printed
from shapefuzz.strategies.draw import chance, integers, pick
from shapefuzz.strategies.generate.builder import CaseBuilder, Rejected
from shapefuzz.strategies.generate.ops.arithmetic import size_atom
from shapefuzz.strategies.generate.ops.python_table import (
    AS_ARGUMENTS,
    COMPOUND_STATEMENTS,
    EXPRESSIONS,
    LONGER_EXPRESSIONS,
    STATEMENTS,
    VARIABLES,
)
from shapefuzz.strategies.input_kinds.state import READS
from shapefuzz.strategies.model import State

_HOLE = re.compile(r"(^ *)?\$(\w+)", re.MULTILINE)
_LITERALS = {"small": (1, 2, 3, 0, -1), "divisor": (2, 3, -2), "bit": (0, 1)}
_HOLDERS = ("argument", "list", "dict", "attribute", "class", "nn_attribute", "closure", "global", "default")
_DEPTH, _MOST_STATEMENTS, _MOST_OF_A_KIND, _LONGEST = 2, 3, 2, 1500
_GRAPH_BREAK = "torch._dynamo.graph_break()"


def _rows(table: str) -> list[str]:
    return [line.strip() for line in table.strip().splitlines()]


_LONGER = {kind: _rows(table) for kind, table in LONGER_EXPRESSIONS.items()}
_STATEMENTS = _rows(STATEMENTS)


@dataclass(frozen=True)
class _Place:
    """Where a hole is: how much further it may nest, and the ints that loops and functions around it have bound."""

    depth: int
    ints: tuple[str, ...] = ()


@dataclass
class _Block:
    """A variable is defined at the top of the block when a hole first needs one, so it is in reach everywhere."""

    builder: CaseBuilder
    subject: str
    breaks_graph: bool
    last_name: int
    definitions: list[str] = field(default_factory=list)
    variables: dict[str, list[str]] = field(default_factory=dict)

    def _new_name(self) -> str:
        self.last_name += 1
        return f"b{self.last_name}"

    def fill(self, template: str, place: _Place, names: dict[str, str]) -> str:
        def filled(found: re.Match[str]) -> str:
            margin, hole = found[1] or "", found[2]
            if hole in ("i", "j", "k", "v"):
                return margin + (names.get(hole) or names.setdefault(hole, self._new_name()))
            if hole.istitle():
                names.setdefault("i", self._new_name())
                return indent(self._hole(hole.lower(), replace(place, ints=(*place.ints, names["i"]))), margin)
            return indent(self._hole(hole, place), margin)

        return _HOLE.sub(filled, template)

    def _hole(self, kind: str, place: _Place) -> str:
        draw = self.builder.draw
        if kind in _LITERALS:
            return f"({pick(draw, _LITERALS[kind])})"
        if kind in ("x", "size"):
            return self.subject if kind == "x" else size_atom(self.builder)
        if kind in VARIABLES:
            return self._variable(kind, place)
        if kind == "body":
            return self.statements(place)
        if kind == "int" and place.ints and draw(chance(50)):
            return pick(draw, place.ints[::-1])
        is_long = place.depth > 0 and kind in _LONGER and draw(chance(40))
        # At the bottom only the first form is sure to end.
        forms: Sequence[str] = _LONGER[kind] if is_long else EXPRESSIONS[kind][: 1 if place.depth < -1 else None]
        return f"({self.fill(pick(draw, forms), replace(place, depth=place.depth - 1), {})})"

    def _variable(self, kind: str, place: _Place) -> str:
        draw, known = self.builder.draw, self.variables.setdefault(kind, [])
        if known and (len(known) >= _MOST_OF_A_KIND or not draw(chance(15))):
            return pick(draw, known)
        name, (_, *forms) = self._new_name(), VARIABLES[kind]
        if kind in AS_ARGUMENTS and draw(chance(25)):
            state = State(f"s{len(self.builder.inputs)}", pick(draw, _HOLDERS), AS_ARGUMENTS[kind])
            definition = f"{name} = {READS[state.holder].format(self.builder.add_argument(state).code)}"
        else:
            form = pick(draw, forms if place.depth >= 0 else forms[:1])
            definition = self.fill(form, _Place(min(place.depth, 1) - 1), {"v": name})
        self.definitions.append(definition)
        known.append(name)
        return name

    def statements(self, place: _Place, most: int = 2) -> str:
        draw, lines = self.builder.draw, []
        for _ in range(draw(integers(1, most))):
            is_compound = place.depth > 0 and draw(chance(30 * place.depth))
            template = pick(draw, COMPOUND_STATEMENTS if is_compound else _STATEMENTS)
            lines.append(self.fill(template, replace(place, depth=place.depth - is_compound), {}))
            lines += [_GRAPH_BREAK] * (self.breaks_graph and draw(chance(30)))
        return "\n".join(lines)

    def code(self) -> str:
        body = self.statements(_Place(_DEPTH), _MOST_STATEMENTS)
        # Without a tensor to compute, Dynamo would make no graph.
        self._variable("total", _Place(0))
        results = (VARIABLES[kind][0].replace("$v", name) for kind, names in self.variables.items() for name in names)
        tree = ast.parse("\n".join([*self.definitions, body, f"[{', '.join(filter(None, results))}]"]))
        shared = {name for names in self.variables.values() for name in names}
        for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
            assigned = sorted(shared & own_names(ast.unparse(function)) - {function.name})
            function.body[:0] = [ast.Nonlocal(assigned)] if assigned else []
        return printed(tree)


def add_block(builder: CaseBuilder, may_break_graph: bool) -> None:
    floats = [value for value in builder.tensors if value.real.is_floating_point() and not value.real.is_nested]
    subject = pick(builder.draw, floats[::-1]) if floats else builder.add_input([2, 3], "float32")
    taken = (name for step in builder.steps for name in (*own_names(step.code), *names_in(step.code)))
    last_name = max((int(name[1:]) for name in taken if re.fullmatch(r"b\d+", name)), default=-1)
    code = _Block(builder, subject.code, may_break_graph and builder.draw(chance(40)), last_name).code()
    if len(code) > _LONGEST:
        raise Rejected
    builder.add_step(code)
