"""Adds steps to a builder: ops from the table, arithmetic, and regions."""

import ast
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

import torch
from hypothesis import strategies as st

from shapefuzz.strategies.case.constructs import is_block
from shapefuzz.strategies.case.syntax import has_function, op_name, parse, rewrite
from shapefuzz.strategies.draw import chance, mix, pick, weighted
from shapefuzz.strategies.generate.builder import CaseBuilder, Rejected
from shapefuzz.strategies.generate.listings.forms import FUNCTION
from shapefuzz.strategies.generate.ops.arithmetic import add_arithmetic, size_atom
from shapefuzz.strategies.generate.ops.blocks import add_block
from shapefuzz.strategies.generate.ops.chains import add_link
from shapefuzz.strategies.generate.ops.operands import Operands
from shapefuzz.strategies.generate.ops.registry import Op, ops_by_group
from shapefuzz.strategies.generate.ops.samples import add_sample
from shapefuzz.strategies.input_kinds.module import WAYS_TO_KEEP_STATE

Weights = dict[str, int]
_TRIES = 12
_COMPOSITE = (
    "arithmetic", "paused", "autocast", "no_grad", "again", "from_data", "index_mode", "stateful", "chain", "python"
)  # fmt: skip
# A body may hold one of these, so that they go two deep.
_NESTING = ("transform", "own_backward", "vmap", "region")
# Pure and deterministic, as the body of a higher-order op has to be.
_BODY_WEIGHTS = mix(
    ("pointwise", "math", "reduce", "view", "index", "copy", "matmul", "norm", "reads_data"),
    "pointwise", "math", "reduce",
)  # fmt: skip
_INT_GROUPS = (
    "reshape", "view", "copy", "index", "join", "pointwise", "reduce", "scatter", "factory", "mutate", "assign"
)  # fmt: skip
_TENSOR_SUBSCRIPT = re.compile(r"\[.*\{index:")
_TAKES_AN_INT = re.compile(r"\{(count|length|position|number|shape|expansion|subscript|parts|repeats|padding)\}")


class StepBuilder:
    """`groups` holds the ops to draw from, and `weights` is by group. With `only_ops`, each step is one of those."""

    def __init__(self, builder: CaseBuilder, groups: Mapping[str, list[Op]], weights: Weights, only_ops: bool) -> None:
        self.builder, self.draw, self.groups = builder, builder.draw, groups
        self.tries_left = _TRIES
        self.deep = set(weights) == {"arithmetic"}
        composite = () if only_ops else _COMPOSITE
        self.weights = {name: w for name, w in weights.items() if w and (name in groups or name in composite)}

    def leave_out(self, groups: frozenset[str]) -> None:
        self.weights = {name: weight for name, weight in self.weights.items() if name not in groups} or self.weights

    def _op_of(self, groups: Iterable[str], fits: Callable[[str], object] | None = None) -> Op:
        choices = [op for group in groups for op in self.groups.get(group, []) if not fits or fits(op.template)]
        if not choices:
            raise Rejected
        return pick(self.draw, choices)

    def add_op(self, *groups: str, invalid: bool = False) -> None:
        self.write(self._op_of(groups), invalid=invalid)

    def write(self, op: Op, form: str = FUNCTION, invalid: bool = False, from_data: bool = False) -> None:
        if not op.samples:
            self.builder.add_step(Operands(self.builder, op.template, invalid, from_data, self._add_inner_op).fill())
        elif not add_sample(self.builder, op.samples, form):
            raise Rejected

    def _add_inner_op(self, position: str | None) -> None:
        """An op of a function's body. A position has to be used as an index before anything else can follow."""
        builder, groups = self.builder, ops_by_group((), opinfo=False)
        if position and builder.steps[-1].name == position:
            op = pick(self.draw, [op for op in groups["index"] if "{index:" in op.template])
            builder.add_step(Operands(builder, op.template, position=position).fill())
        elif builder.lambdas == 1 and "transform" in self.weights and self.draw(chance(40)):
            self.write(pick(self.draw, groups[pick(self.draw, _NESTING)]))
        else:
            op = pick(self.draw, groups[self.draw(weighted(_BODY_WEIGHTS))])
            builder.add_step(Operands(builder, op.template).fill())

    def add(self, invalid: bool = False) -> None:
        match self.draw(weighted(self.weights)):
            case "arithmetic":
                add_arithmetic(self.builder, max_depth=3 if self.deep else 2)
            case "paused":
                self._add_paused()
            case "chain":
                add_link(self.builder, self.groups, self.write)
            case "python":
                add_block(self.builder, may_break_graph="graph_break" in self.weights)
            case "again":
                self._add_again()
            case "from_data":
                self.write(self._op_of(_INT_GROUPS, _TAKES_AN_INT.search), from_data=True)
            case "autocast":
                self._inside("autocast", lambda: self.add_op("matmul", "window", "norm"))
            case "no_grad":
                self._inside("no_grad", lambda: self.add_op("pointwise", "view", "mutate", "copy"))
            case "index_mode":
                self._inside("index_mode", self._add_subscript)
            case "stateful":
                subject = Operands(self.builder, "{float}").x
                module = self.builder.add_module(f"Stateful({pick(self.draw, WAYS_TO_KEEP_STATE)!r})", "float32")
                self.builder.add_step(f"{module.code}({subject.code})")
            case group:
                self.add_op(group, invalid=invalid)

    def _inside(self, region: str, add: Callable[[], None]) -> None:
        """The simplest choice is no region, so that Hypothesis can take a step out of one that does not matter."""
        self.builder.region = region if self.draw(chance(99)) else None
        try:
            add()
        finally:
            self.builder.region = None

    def _add_subscript(self) -> None:
        """A subscript with tensors is all that the index mode changes, and vmap is where it is used."""
        self.write(self._op_of(["vmap"]) if self.draw(chance(30)) else self._op_of(["index"], _TENSOR_SUBSCRIPT.search))

    def _add_again(self) -> None:
        """An earlier step once more, perhaps spelled otherwise: the cache then hits in part, or in full."""
        earlier = [step for step in reversed(self.builder.steps) if step.region != "paused" and not is_block(step.code)]
        if not earlier:
            raise Rejected
        step = pick(self.draw, earlier)

        def respelled(node: ast.expr) -> ast.expr | None:
            if isinstance(node, ast.List) and node.elts and self.draw(chance(60)):
                inferred = pick(self.draw, node.elts)
                return ast.List([parse("-1") if item is inferred else item for item in node.elts], ast.Load())
            if isinstance(node, ast.Call) and op_name(code := ast.unparse(node)) == "size" and self.draw(chance(30)):
                size = None if has_function(step.code) else self.builder.evaluate(code)
                return ast.Constant(size) if type(size) is int else None
            return None

        self.builder.add_step(rewrite(step.code, respelled), step.region)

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
        if not builder.steps or builder.steps[-1].region != "paused":
            return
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
