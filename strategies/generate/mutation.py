"""Mutating and splicing: the steps of a finished case are run again, changed, in a new builder."""

import ast
from collections.abc import Callable
from functools import partial

from hypothesis import strategies as st

from shapefuzz.strategies.case.syntax import names_in, renamed, rewrite
from shapefuzz.strategies.draw import chance, integers, pick
from shapefuzz.strategies.generate.builder import CaseBuilder, Rejected, Value
from shapefuzz.strategies.model import RAMP, Argument, Case, Input, Module, Scalar, Step


def _stand_in(builder: CaseBuilder, spec: Argument, sizes: dict[int, int], splicing: bool) -> Value:
    """A result of the builder if the case is being spliced on; else a new input in the builder's style."""
    draw = builder.draw
    if isinstance(spec, Scalar):
        return (
            pick(draw, builder.ints)
            if splicing and builder.ints
            else builder.add_scalar(spec.value + draw(integers(-2, 2)))
        )
    if isinstance(spec, Module):
        return builder.add_module(spec.module, spec.dtype)
    if not isinstance(spec, Input):
        raise Rejected
    alike = [value for value in builder.tensors if value.real.dim() == len(spec.sizes)]
    if splicing and alike and spec.values == RAMP and draw(chance(75)):
        return alike[-1]
    for size in spec.sizes:
        sizes.setdefault(size, draw(builder.style.sizes()) if draw(chance(15)) else size)
    dtype = draw(builder.style.dtypes()) if spec.values == RAMP and draw(chance(12)) else spec.dtype
    return builder.add_input([sizes[size] for size in spec.sizes], dtype, spec.values)


def _nudged(draw: st.DrawFn, node: ast.expr) -> ast.expr | None:
    is_int = isinstance(node, ast.Constant) and type(node.value) is int
    return ast.Constant(abs(ast.literal_eval(node) + pick(draw, (-1, 1)))) if is_int and draw(chance(8)) else None


def graft(builder: CaseBuilder, case: Case, fits: Callable[[Step], bool]) -> None:
    """Add those steps of the case that `fits` allows and that eager still takes."""
    splicing, draw = bool(builder.steps), builder.draw
    names: dict[str, str] = {}
    sizes: dict[int, int] = {}
    own = {spec.name for spec in case.inputs} | {step.name for step in case.steps}

    def add_input(spec: Argument) -> None:
        names[spec.name] = _stand_in(builder, spec, sizes, splicing).code

    def add_step(name: str, code: str, region: str | None) -> None:
        names[name] = builder.add_step(renamed(code, names), region).code

    for spec in case.inputs:
        builder.attempt(partial(add_input, spec))
    for step in case.steps:
        if fits(step) and names_in(step.code) & own <= names.keys():
            code = rewrite(step.code, partial(_nudged, draw))
            builder.attempt(partial(add_step, step.name, code, step.region))
