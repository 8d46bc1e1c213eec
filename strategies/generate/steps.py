"""Adds steps to a builder: ops from the table, arithmetic, and regions."""

import ast
from collections.abc import Callable
from functools import cached_property

import torch
from hypothesis import strategies as st

from shapefuzz.strategies.case.syntax import parse, rewrite
from shapefuzz.strategies.draw import chance, pick, weighted
from shapefuzz.strategies.generate.builder import CaseBuilder, Rejected
from shapefuzz.strategies.generate.ops.arithmetic import add_arithmetic, size_atom
from shapefuzz.strategies.generate.ops.operands import Operands
from shapefuzz.strategies.generate.ops.registry import Op
from shapefuzz.strategies.generate.ops.samples import add_sample

Weights = dict[str, int]
_TRIES = 12


class StepBuilder:
    """`weights` is by group of ops. With `only_ops`, there is no arithmetic and no region."""

    def __init__(self, builder: CaseBuilder, ops: list[Op], weights: Weights, only_ops: bool) -> None:
        self.builder, self.draw = builder, builder.draw
        self.groups: dict[str, list[Op]] = {}
        for op in ops:
            self.groups.setdefault(op.group, []).append(op)
        self.tries_left = _TRIES
        self.deep = set(weights) == {"arithmetic"}
        composite = () if only_ops else ("arithmetic", "paused", "autocast", "again")
        self.weights = {name: w for name, w in weights.items() if w and (name in self.groups or name in composite)}

    def leave_out(self, groups: frozenset[str]) -> None:
        self.weights = {name: weight for name, weight in self.weights.items() if name not in groups} or self.weights

    def add_op(self, *groups: str, invalid: bool = False) -> None:
        choices = [op for group in groups for op in self.groups.get(group, [])]
        if not choices:
            raise Rejected
        self.write(pick(self.draw, choices), invalid)

    def write(self, op: Op, invalid: bool = False) -> None:
        if not op.samples:
            self.builder.add_step(Operands(self.builder, op.template, invalid).fill(), op.region)
        elif not add_sample(self.builder, op.samples):
            raise Rejected

    def add(self, invalid: bool = False) -> None:
        group = self.draw(weighted(self.weights))
        if group == "arithmetic":
            add_arithmetic(self.builder, max_depth=3 if self.deep else 2)
        elif group == "paused":
            self._add_paused()
        elif group == "again":
            self._add_again()
        elif group == "autocast":
            self._inside("autocast", lambda: self.add_op("matmul", "window", "norm"))
        else:
            self.add_op(group, invalid=invalid)

    def _inside(self, region: str, add: Callable[[], None]) -> None:
        self.builder.region = region
        try:
            add()
        finally:
            self.builder.region = None

    def _add_again(self) -> None:
        """The last step once more, with a size left to be inferred: the cache then hits in part, or in full."""
        if not self.builder.steps or self.builder.steps[-1].region == "paused":
            raise Rejected
        last = self.builder.steps[-1]

        def inferred(node: ast.expr) -> ast.expr | None:
            if not isinstance(node, ast.List) or not node.elts or self.draw(chance(25)):
                return None
            chosen = pick(self.draw, node.elts)
            return ast.List([parse("-1") if item is chosen else item for item in node.elts], ast.Load())

        self.builder.add_step(rewrite(last.code, inferred), last.region)

    def add_refused(self) -> None:
        """Add a step that eager refuses, if the op drawn has one within reach."""
        op = pick(self.draw, self.groups[self.draw(weighted(self.weights))])

        def refused() -> None:
            self.write(op, invalid=True)
            raise Rejected

        self.insist(refused, keep_invalid=True)

    def _add_paused(self) -> None:
        """Compute a size while tracing is paused, by arithmetic or by an op, and use it afterwards."""
        by_op = self.draw(chance(55))
        builder = self.builder
        self._inside(
            "paused", lambda: self.add_op("reshape", "view", "index", "join") if by_op else add_arithmetic(builder, 2)
        )
        last = builder.values[-1]
        if isinstance(last.real, torch.Tensor) and last.real.dim():
            size = f"{last.code}.size({pick(self.draw, range(last.real.dim()))})"
        else:
            size = last.code if type(last.real) is int else size_atom(builder)
        if not builder.tensors or not 0 <= builder.evaluate(size) <= 500:
            raise Rejected
        builder.add_step(f"{pick(self.draw, builder.tensors).code}.new_zeros([{size}])")

    def insist(self, add: Callable[[], object], keep_invalid: bool = False) -> bool:
        return any(self.builder.attempt(add, keep_invalid) for _ in range(_TRIES))

    def add_steps(self, at_least: int, up_to: int) -> None:
        """Each step is drawn from one strategy, so Hypothesis sees it as a part that it can drop or simplify."""
        steps = self.builder.steps
        for _ in range(up_to - len(steps)):
            if len(steps) < up_to:
                self.tries_left = _TRIES
                self.draw(self.next_step)
        while len(steps) < at_least and self.insist(self.add):
            pass

    @cached_property
    def next_step(self) -> st.SearchStrategy[None]:
        return _next_step(self)


@st.composite
def _next_step(draw: st.DrawFn, step_builder: StepBuilder) -> None:
    """Add a step that suits the values so far. The simplest choice is to add none.

    Another try is nested in the one that failed, because Hypothesis shrinks a part to any like part inside it.
    """
    step_builder.tries_left -= 1
    if draw(chance(99)) and not step_builder.builder.attempt(step_builder.add) and step_builder.tries_left:
        draw(step_builder.next_step)
