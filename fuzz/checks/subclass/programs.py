"""Programs for a user's subclass: one for each op that it supports in eager, and sequences of those."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from random import Random

from hypothesis import strategies as st

from shapefuzz.checks.constraints import Constraints
from shapefuzz.strategies.case.syntax import SIZE_QUERIES, names_in, op_name, parse, rewrite
from shapefuzz.strategies.draw import chance, example, integers, pick
from shapefuzz.strategies.generate.builder import CaseBuilder, Rejected, Style
from shapefuzz.strategies.generate.ops.operands import Operands
from shapefuzz.strategies.generate.ops.registry import OPS, Op
from shapefuzz.strategies.model import Case, Input, Wrapper

FAMILY = "subclass"
_GROUPS = (
    "reshape", "view", "copy", "index", "join", "pointwise", "reduce", "matmul", "window", "norm", "scatter", "mutate",
)  # fmt: skip
# Quantised classes are mostly weights, which the op table has in second place.
_AS_WEIGHT = (
    Op("linear", "F.linear({tensor:m,k}, {x:n,k})", "matmul"),
    Op("mm", "{tensor:m,k}.mm({x:k,n})", "matmul"),
    Op("matmul", "{tensor:m,k}.matmul({x:k,n})", "matmul"),
    Op("addmm", "torch.addmm({tensor:n}, {tensor:m,k}, {x:k,n})", "matmul"),
)


def candidate_ops() -> list[Op]:
    # These two address storage, which a wrapper need not lay out as a plain tensor does.
    by_storage = ("as_strided", "as_strided_scatter")
    return [
        *_AS_WEIGHT,
        *(op for op in OPS if op.group in _GROUPS and op.name not in by_storage and "out=" not in op.template),
    ]


def _without_sizes(node: ast.expr) -> ast.expr | None:
    """A step that only asks for a tensor's size does not test the op on that tensor."""
    return parse("0") if isinstance(node, ast.Call) and op_name(ast.unparse(node)) in SIZE_QUERIES else None


class Programs:
    def __init__(self, rng: Random, example: Input, constraints: Constraints) -> None:
        self.rng, self.example, self.constraints = rng, example, constraints

    def _wrap(self, draw: st.DrawFn, spec: Input) -> Input:
        """Other ranks and dtypes than the example's are tried only where the user has named them."""
        ranks, dtypes = self.constraints.ranks or (), self.constraints.dtypes or ()
        named = len(spec.sizes) in {*ranks, len(self.example.sizes)} and spec.dtype in {*dtypes, self.example.dtype}
        fits = named and self.constraints.allow(spec, self.example)
        return replace(spec, wrappers=(Wrapper(FAMILY),)) if fits and draw(chance(65)) else spec

    def draw(self, ops: Sequence[Op], tries: int) -> Case | None:
        """A program with as many of the ops as eager takes, each with the subclass among its operands."""
        return example(st.composite(self._program)(ops, tries), self.rng.random())

    def draw_sequence(self, ops: Sequence[Op]) -> Case | None:
        """A program with two or three of the ops."""

        @st.composite
        def sequences(draw: st.DrawFn) -> Case | None:
            return self._program(draw, [pick(draw, ops) for _ in range(draw(integers(2, 3)))], tries=4)

        return example(sequences(), self.rng.random())

    def _program(self, draw: st.DrawFn, ops: Sequence[Op], tries: int) -> Case | None:
        builder = CaseBuilder(draw, Style(plain_layouts=True, wrap=self._wrap))
        if not builder.attempt(lambda: builder.add_argument(replace(self.example, wrappers=(Wrapper(FAMILY),)))):
            return None
        for op in ops:
            any(builder.attempt(partial(self._add, builder, op)) for _ in range(tries))
        return builder.finish() if builder.steps else None

    def _add(self, builder: CaseBuilder, op: Op) -> None:
        wrapped = type(builder.values[0].real)
        code = Operands(builder, op.template).fill()
        read = names_in(rewrite(code, _without_sizes))
        if not any(type(value.real) is wrapped and names_in(value.code) & read for value in builder.values):
            raise Rejected
        builder.add_step(code)
