"""Adds steps to a draft: ops from the table, arithmetic, and regions."""

from collections.abc import Callable

import torch

from shapefuzz.strategies.arithmetic import add_arithmetic, size_atom
from shapefuzz.strategies.chance import chance, weighted
from shapefuzz.strategies.draft import Draft, Unfit
from shapefuzz.strategies.operands import Operands
from shapefuzz.strategies.ops import Op
from shapefuzz.strategies.samples import add_sample

Weights = dict[str, int]


class Writer:
    """`weights` is by group of ops. With `only_ops`, there is no arithmetic and no region."""

    def __init__(self, draft: Draft, ops: list[Op], weights: Weights, only_ops: bool) -> None:
        self.draft, self.rng = draft, draft.rng
        self.groups: dict[str, list[Op]] = {}
        for op in ops:
            self.groups.setdefault(op.group, []).append(op)
        self.deep = set(weights) == {"arithmetic"}
        composite = () if only_ops else ("arithmetic", "paused", "autocast")
        self.weights = {name: w for name, w in weights.items() if w and (name in self.groups or name in composite)}

    def leave_out(self, groups: frozenset[str]) -> None:
        self.weights = {name: weight for name, weight in self.weights.items() if name not in groups} or self.weights

    def add_op(self, *groups: str, sloppy: bool = False) -> None:
        choices = [op for group in groups for op in self.groups.get(group, [])]
        if not choices:
            raise Unfit
        self.write(self.rng.choice(choices), sloppy)

    def write(self, op: Op, sloppy: bool = False) -> None:
        if not op.samples:
            self.draft.add_step(Operands(self.draft, op.template, sloppy).fill(), op.region)
        elif not add_sample(self.draft, op.samples):
            raise Unfit

    def add(self, sloppy: bool = False) -> None:
        group = weighted(self.rng, self.weights)
        if group == "arithmetic":
            add_arithmetic(self.draft, max_depth=3 if self.deep else 2)
        elif group == "paused":
            self._add_paused()
        elif group == "autocast":
            self._inside("autocast", lambda: self.add_op("matmul", "window", "norm"))
        else:
            self.add_op(group, sloppy=sloppy)

    def _inside(self, region: str, draw: Callable[[], None]) -> None:
        self.draft.region = region
        try:
            draw()
        finally:
            self.draft.region = None

    def _add_paused(self) -> None:
        """Compute a size while tracing is paused, by arithmetic or by an op, and use it afterwards."""
        by_op = chance(self.rng, 55)
        draft = self.draft
        self._inside("paused", lambda: self.add_op("view", "index", "join") if by_op else add_arithmetic(draft, 2))
        last = draft.values[-1]
        if isinstance(last.real, torch.Tensor) and last.real.dim():
            size = f"{last.code}.size({self.rng.randrange(last.real.dim())})"
        else:
            size = last.code if type(last.real) is int else size_atom(draft)
        if not draft.tensors or not 0 <= draft.evaluate(size) <= 500:
            raise Unfit
        draft.add_step(f"{self.rng.choice(draft.tensors).code}.new_zeros([{size}])")

    def insist(self, draw: Callable[[], object], keep_invalid: bool = False) -> bool:
        return any(self.draft.attempt(draw, keep_invalid) for _ in range(12))
