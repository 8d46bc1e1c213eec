"""The stage that loses something: from guards to code, calls to cache keys, ops to nodes, or nodes to a file."""

import io
from collections.abc import Callable
from dataclasses import fields
from itertools import combinations
from typing import Any

import torch
from torch._dynamo.source import LocalSource
from torch._functorch._aot_autograd import autograd_cache
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensorMode, TensorMetadata
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP, ShapeEnv

from shapefuzz.oracles.paths.export import automatic_shapes, exported
from shapefuzz.oracles.readers.guards import accepts, guarded
from shapefuzz.oracles.readers.symbols import Trace, as_python, symbol_values
from shapefuzz.strategies.case.source import build_inputs, build_program, dims_of
from shapefuzz.strategies.model import Case
from shapefuzz.triage.locating.calls import Call, recording
from shapefuzz.triage.locating.culprit import NOBODY, Culprit, culprit, innermost


def who_lost_guard(trace: Trace, probe: list[Any]) -> Culprit | None:
    """The guards' code accepts the probe. None if no stage before it has rejected that."""
    env, symbols = trace.mode.shape_env, symbol_values(trace, probe)
    pairs = [pair for at, arg in enumerate(trace.args) for pair in guarded(arg, LocalSource(f"t{at}"))]
    verbose = env.produce_guards_verbose(*zip(*pairs, strict=True), ignore_static=False)[0].exprs
    if not all(accepts(trace, guard, probe) for guard in verbose):
        return culprit(ShapeEnv.produce_guards)
    if not all(as_python(guard.expr)(symbols) for guard in env.guards):
        return culprit(ShapeEnv.produce_guards_verbose)
    return None


def who_merged_keys(root: Call) -> Culprit:
    """The dispatch cache has served one call with another's entry."""

    def metadata(key: Call) -> list[tuple[str, str]]:
        found = (value for stack in key.walk() for value in stack[-1].results if type(value) is TensorMetadata)
        return [(field.name, str(getattr(value, field.name))) for value in found for field in fields(value)]

    keys = [stack[-1] for stack in root.walk() if stack[-1].code is FakeTensorMode._cache_key.__code__]
    alike = [(first, second) for first, second in combinations(keys, 2) if first.results == second.results]
    lost = [a[0] for pair in alike for a, b in zip(*map(metadata, pair), strict=False) if a != b]
    if lost:
        return culprit(TensorMetadata._flatten_into, lost[0])
    return culprit(FakeTensorMode._cache_key) if alike else NOBODY


def who_served_from_disk(run: Callable[[], object]) -> Culprit:
    """Two graphs have one key, or the guards of an entry are said to hold where they do not."""
    key, evaluate = autograd_cache.autograd_cache_key, ShapeEnv.evaluate_guards_expression
    with recording(key, evaluate) as root:
        run()
    graphs: dict[str, str] = {}
    for call in (stack[-1] for stack in root.walk() if stack[-1].results[0]):
        if call.code is key.__code__:
            code = getattr(call.arguments[0], "gm", call.arguments[0]).code
            if graphs.setdefault(call.results[0], code) != code:
                return culprit(key)
        else:
            _, guards, *sizes = call.arguments
            if not eval(guards, SYMPY_INTERP, {"L": {f"t{at}": int(size) for at, size in enumerate(sizes)}}):
                return culprit(evaluate)
    return NOBODY


def who_swapped_op(root: Call) -> Culprit:
    """The innermost call that is given one op, and returns a new node of another."""
    for stack in reversed(list(root.walk())):
        call = stack[-1]
        ops = [value for value in call.arguments if isinstance(value, OpOverload)]
        new = [n for n in call.results if isinstance(n, torch.fx.Node) and all(n is not a for a in call.arguments)]
        if ops and any(isinstance(node.target, OpOverload) and node.target not in ops for node in new):
            return innermost(stack)
    return NOBODY


def who_changed_operand(case: Case) -> Culprit:
    """If saving and loading changes an operand of a node: the call in which the new one first appears."""
    args, file = build_inputs(case.inputs), io.BytesIO()
    program = exported(build_program(case), args, automatic_shapes(args, dims_of(case.inputs)))
    with recording() as root:
        torch.export.save(program, file)
        loaded = torch.export.load(io.BytesIO(file.getvalue()))
    for before, after in zip(program.graph.nodes, loaded.graph.nodes, strict=True):
        for right, wrong in zip(before.args, after.args, strict=False):
            if type(right) in (int, float) and repr(right) != repr(wrong):
                return _who_passes(root, before.target, wrong)
    return NOBODY


def _who_passes(root: Call, op: object, number: object) -> Culprit:
    def is_number(value: object) -> bool:
        return type(value) is type(number) and value == number

    stacks = (stack for stack in root.appearances(is_number) if any(a is op for c in stack for a in c.arguments))
    return innermost(next(stacks, []))
