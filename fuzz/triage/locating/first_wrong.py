"""Which function of torch made the first wrong value in a trace."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import sympy
import torch
from torch.fx.experimental.sym_node import SymNode
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from shapefuzz.oracles.finding import Finding
from shapefuzz.oracles.properties import TENSOR_PROPERTIES, Address, PropertyName, argument_value
from shapefuzz.oracles.readers.symbols import SYMBOLIC, Trace, has_symbols, hints_of, numbers_in, read_source
from shapefuzz.strategies.case.source import PROGRAM_FILE, build_inputs
from shapefuzz.strategies.model import Case
from shapefuzz.triage.locating.calls import Call, recording
from shapefuzz.triage.locating.culprit import DISPATCHING, KERNELS, Culprit, innermost, is_plumbing

_SYMBOLS = re.compile(r"/(sym_node|symbolic_shapes|recording|torch/__init__)\.py")
# What changes the shape environment for each property. The function at fault is the one that asked for it.
_CHANGES = {"pinned": "_set_replacement", "size range": "constrain_symbol_range"}
_SIZE = torch.ops.aten.size.default


def _expression(value: Any) -> Any:
    node = value.node if type(value) in SYMBOLIC else value
    return node._expr if type(node) is SymNode else node if isinstance(node, sympy.Basic) else None


def _is_like(final: Any, property_name: str) -> Callable[[Any], bool]:
    if not isinstance(final, torch.Tensor):
        return lambda value: _expression(value) is not None and _expression(value) == _expression(final)

    def read(tensor: torch.Tensor) -> object:
        if property_name == PropertyName.STORAGE:
            return tensor.untyped_storage()._cdata
        # As text, since comparing symbols would guard on them.
        return str(TENSOR_PROPERTIES.get(property_name, TENSOR_PROPERTIES["size"]).read(tensor))

    def is_like(value: Any) -> bool:
        with suppress(RuntimeError):  # Not every tensor has strides or a storage.
            return isinstance(value, torch.Tensor) and read(value) == read(final)
        return False

    return is_like


def _is_another_op(chain: list[Call], below: Call) -> bool:
    """A kernel that calls another op, or another op's kernel, is to blame for what it asks of that."""
    op, name = chain[-1].op, below.code.co_name
    if below.op != op and getattr(op, "overloadpacket", None) is getattr(below.op, "overloadpacket", below):
        return False  # One overload hands over to another.
    if op is not None and below.op != op and (type(below.op) is type(op) or isinstance(op, torch._ops.OpOverload)):
        return True
    own = (call for call in chain if call.op == op or not isinstance(call.op, torch._ops.OpOverload))
    kernels = [c for c in own if KERNELS.search(c.code.co_filename) and not is_plumbing(c.code.co_name)]
    is_helper = is_plumbing(name) or name.startswith("_") or name.endswith("_helper")
    return bool(kernels) and (below.op != op or not is_helper)


def _makers(program: Call, final: Any, is_wrong: Callable[[Any], bool]) -> list[Call]:
    """From the program down, the calls that make the wrong value and were not given it."""
    chain = [program]
    while True:
        caller = chain[-1]
        given = {id(value) for call in chain for value in call.arguments}
        made = [c for c in caller.calls if any(is_wrong(r) and id(r) not in given for r in c.results)]
        made = [call for call in made if call.code.co_name != "expr"]  # It reads an operand.
        if caller is program and made:
            step = next((call for call in made if any(result is final for result in call.results)), made[-1])
            made = [call for call in made if call.instruction == step.instruction]
        if not made or _is_another_op(chain, made[0]):
            return chain
        before = caller.calls[: caller.calls.index(made[0])]
        operands = {id(value) for value in made[0].arguments if isinstance(value, torch.Tensor)} - given
        if any(c.instruction == made[0].instruction and operands & set(map(id, c.results)) for c in before):
            return chain  # C++ has put the step together from several ops, and any of them may be at fault.
        chain.append(made[0])


def _who_changed(root: Call, function: str) -> list[Call]:
    stacks = (stack for stack in root.walk() if stack[-1].code.co_name == function)
    for stack in stacks:
        starts = [at for at, call in enumerate(stack) if call.code.co_filename.startswith(PROGRAM_FILE)]
        if starts:
            askers = [call for call in stack[starts[0] :] if not _SYMBOLS.search(call.code.co_filename)]
            # C++ reads a size through the dispatcher, which says nothing of who wanted it.
            only_reads = askers[-1].code.co_name in DISPATCHING and askers[-1].op == _SIZE
            return [] if only_reads else askers
    return []


def _who_bounded(number: Any) -> list[Call]:
    with recording() as root:
        bounds = bound_sympy(number.node.expr, number.node.shape_env.var_to_range)
    for stack in root.walk():
        by_interpreter = len(stack) > 1 and stack[-2].code.co_name == "_run_sympy_handler"
        if by_interpreter and any(type(r) is ValueRanges and r == bounds for r in stack[-1].results):
            return stack
    return []


def first_wrong(root: Call, trace: Trace, case: Case, finding: Finding) -> list[Call]:
    """The stack at the call that made the wrong result. Empty if the calls do not show that."""
    if finding.property_name in _CHANGES:
        return _who_changed(root, _CHANGES[finding.property_name])
    address = finding.subject or (Address("out", (finding.step,)) if finding.step in case.outputs else None)
    if not address or not address.step:
        return []
    final = argument_value(address, vars(trace), build_inputs)
    if finding.property_name == PropertyName.RANGE:
        return _who_bounded(final) if isinstance(final, SYMBOLIC) else []
    program = [stack[-1] for stack in root.walk() if stack[-1].code.co_filename.startswith(PROGRAM_FILE)]
    last_run = [call for call in program if call.code.co_name == "program"][-1]
    return _makers(last_run, final, _is_like(final, finding.property_name))


def who_made_object(root: Call, trace: Trace, case: Case, finding: Finding) -> Culprit | None:
    """Where the wrong object first appears. None if the finding is about a value, and not an object."""
    query: Any = finding.comparison.actual.query
    match finding.property_name:
        case "python queries":
            wrong = [argument_value(query.subject, vars(trace), build_inputs)]
        case "input nodes":
            given = {id(size.node): size.node._expr for size in numbers_in(trace.args) if has_symbols(size)}
            sizes = argument_value(query.subject, vars(trace), build_inputs).shape
            nodes = [size.node for size in sizes if has_symbols(size)]
            wrong = [node for node in nodes if id(node) not in given and node._expr in given.values()]
        case "sources":
            env, inputs = trace.mode.shape_env, build_inputs(case.inputs)
            sources = [(s, hint) for symbol, hint in hints_of(env).items() for s in env.var_to_sources.get(symbol, [])]
            wrong = [s for s, hint in sources if not s.is_ephemeral() and read_source(s, inputs) != hint]
        case _:
            return None
    return innermost(next(root.appearances(lambda value: any(value is made for made in wrong)), []))
