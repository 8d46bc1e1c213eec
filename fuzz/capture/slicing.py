"""Slices of a recorded model: a few ops in a row, at small sizes."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace

from shapefuzz.capture.recording import Recording
from shapefuzz.strategies.case.syntax import names_in, op_name, parse, rewrite
from shapefuzz.strategies.generate.builder import MAX_ELEMENTS
from shapefuzz.strategies.generate.joining import renumbered, runs_in_eager
from shapefuzz.strategies.input_kinds.layout import nominal_numel, resized
from shapefuzz.strategies.model import RAMP, Case, Input, Step, tensors_of

_LENGTH = 4
_SMALL = 12


def _ending_at(recording: Recording, last: Step) -> list[Step]:
    """Each step comes after the latest of those that it reads."""
    steps = [last]
    while len(steps) < _LENGTH:
        earlier = [int(name[1:]) for name in names_in(steps[0].code) if name[0] == "v" and name[1:].isdigit()]
        if not earlier:
            break
        steps.insert(0, recording.steps[max(earlier)])
    return steps


def _as_case(recording: Recording, steps: list[Step]) -> Case:
    """What the steps take from outside the slice becomes its inputs."""
    inputs: dict[str, Input] = {}

    def from_outside(node: ast.expr) -> ast.expr | None:
        code = ast.unparse(node) if isinstance(node, ast.Name | ast.Subscript) else ""
        if code not in recording.tensors or names_in(code) & {step.name for step in steps}:
            return None
        spec = recording.tensors[code]
        # An index has to stay inside a table that has become small.
        values = RAMP if "float" in spec.dtype else (0, 1, 1, 0, 1)
        plain = replace(spec, name=f"x{len(inputs)}", offset=0, values=values, view=None, wrappers=())
        return parse(inputs.setdefault(code, plain).name)

    own = tuple(replace(step, code=rewrite(step.code, from_outside)) for step in steps)
    return renumbered(Case(tuple(inputs.values()), own, (own[-1].name,)))


def _with_sizes(case: Case, smaller: Callable[[int], int]) -> Case:
    def literal(node: ast.expr) -> ast.expr | None:
        return ast.Constant(smaller(node.value)) if isinstance(node, ast.Constant) and type(node.value) is int else None

    inputs = tuple(resized(spec, list(map(smaller, spec.sizes))) for spec in tensors_of(case.inputs))
    return replace(case, inputs=inputs, steps=tuple(replace(s, code=rewrite(s.code, literal)) for s in case.steps))


def _made_small(case: Case) -> Iterator[Case]:
    """A size that is a product of others stays one if just one of those is divided, so each divisor is tried."""
    for divisor in (64, 32, 16, 8, 4, 2):

        def smaller(size: int, divisor: int = divisor) -> int:
            part = size // divisor if size % divisor == 0 and size > max(_SMALL, divisor) else size
            return part if part <= 8 * _SMALL else 5 + part % 7

        yield _with_sizes(case, smaller)
    yield _with_sizes(case, lambda size: size if size <= _SMALL else 2 + size % 7)


def slices_of(recording: Recording) -> Iterator[Case]:
    """One for each distinct row of ops. It runs eager."""
    seen: set[tuple[str, ...]] = set()
    for last in recording.steps:
        steps = _ending_at(recording, last)
        if (ops := tuple(op_name(step.code) for step in steps)) not in seen:
            seen.add(ops)
            for case in _made_small(_as_case(recording, steps)):
                is_small = all(nominal_numel(spec.sizes) <= MAX_ELEMENTS for spec in tensors_of(case.inputs))
                if is_small and case.inputs and runs_in_eager(case, case.inputs):
                    yield case
                    break
