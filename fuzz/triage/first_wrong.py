"""Which function of torch made the first wrong value in a trace, as a profile hook sees it."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import sympy
import torch
from torch.fx.experimental.sym_node import SymNode
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from shapefuzz.oracles import readers
from shapefuzz.oracles.finding import Finding
from shapefuzz.oracles.judge import quietly
from shapefuzz.oracles.paths.registry import BY_NAME
from shapefuzz.oracles.properties import TENSOR_PROPERTIES, Address, argument_value
from shapefuzz.oracles.readers import SYMBOLIC
from shapefuzz.strategies.case.source import PROGRAM_FILE, build_inputs, build_program
from shapefuzz.strategies.model import Case

TORCH_FOLDER = Path(torch.__file__).parent
# Functions that only pass a call or a result on.
_PLUMBING = re.compile(
    r"_*(fn|f|wrap\w*|inner\w*|call__|new__|torch_function__|decompose|cast|increase_prec|\w+_wrapper)|<\w+>"
)
_NEVER_AT_FAULT = (
    "<", str(Path(sympy.__file__).parent), str(Path(readers.__file__).parent), torch.utils._pytree.__file__,
    torch.nn.functional.__file__, torch._prims_common.wrappers.__file__,
)  # fmt: skip
_DISPATCHING = ("__torch_dispatch__", "dispatch", "_cached_dispatch_impl", "_dispatch_impl")
_KERNELS = re.compile(r"/(_refs|_decomp|_prims)/|/(_meta_registrations|fake_impls)\.py")
_SYMBOLS = re.compile(r"/(sym_node|symbolic_shapes|recording|torch/__init__)\.py")
# What changes the shape environment for each property. The function at fault is the one that asked for it.
_CHANGES = {"pinned": "_set_replacement", "size range": "constrain_symbol_range"}
_MOST_ITEMS = 24
_SIZE = torch.ops.aten.size.default


def function_name(file: str, name: str) -> str:
    """FILE:FUNCTION, the same on every machine."""
    path = Path(file)
    shown = path.relative_to(TORCH_FOLDER.parent) if path.is_relative_to(TORCH_FOLDER) else path.name
    return f"{shown}:{name}"


@dataclass(eq=False)
class _Call:
    """`op` is the operator that is being worked out: an ATen op, or for arithmetic, the operands.

    Calls from one C++ function have the same `instruction` of their nearest Python caller.
    """

    code: CodeType
    instruction: int
    op: object
    arguments: list[Any]
    results: list[Any] = field(default_factory=list)
    calls: list["_Call"] = field(default_factory=list)

    def walk(self) -> Iterator[list["_Call"]]:
        """The stack at each call below this one, in order of time."""
        for call in self.calls:
            yield [call]
            yield from ([call, *stack] for stack in call.walk())


def _flat(values: Any, depth: int = 3) -> list[Any]:
    if depth and type(values) in (tuple, list, dict):
        items = values.values() if type(values) is dict else values
        return [leaf for item in islice(items, _MOST_ITEMS) for leaf in _flat(item, depth - 1)]
    return [values]


@contextmanager
def _recording() -> Iterator[_Call]:
    stack = [_Call(_recording.__code__, 0, None, [])]

    def hook(frame: FrameType, event: str, result: Any) -> None:
        if event == "call":
            given = frame.f_locals
            arguments = _flat(list(given.values()), depth=4)
            op = given.get("func") if isinstance(given.get("func"), torch._ops.OpOverload) else stack[-1].op
            operands = {id(value) for value in arguments if type(value) in SYMBOLIC}
            if operands and not isinstance(op, torch._ops.OpOverload):
                op = operands
            stack[-1].calls.append(
                call := _Call(frame.f_code, frame.f_back.f_lasti if frame.f_back else 0, op, arguments)
            )
            stack.append(call)
        elif event == "return" and len(stack) > 1:
            stack.pop().results = _flat(result)

    root = stack[0]
    _forget_arithmetic()
    sys.setprofile(hook)
    try:
        yield root
    finally:
        sys.setprofile(None)


def _forget_arithmetic() -> None:
    """A cached result comes from no call."""
    sympy.core.cache.clear_cache()
    methods = (inspect.unwrap(method) for method in vars(SymNode).values() if inspect.isfunction(method))
    for cell in (cell for method in methods for cell in method.__closure__ or ()):
        with suppress(AttributeError, ValueError):
            cell.cell_contents.cache_clear()


def _expression(value: Any) -> Any:
    node = value.node if type(value) in SYMBOLIC else value
    return node._expr if type(node) is SymNode else node if isinstance(node, sympy.Basic) else None


def _is_like(final: Any, property_name: str) -> Callable[[Any], bool]:
    if not isinstance(final, torch.Tensor):
        return lambda value: _expression(value) is not None and _expression(value) == _expression(final)

    def read(tensor: torch.Tensor) -> object:
        if property_name == "storage":
            return tensor.untyped_storage()._cdata
        # As text, since comparing symbols would guard on them.
        return str(TENSOR_PROPERTIES.get(property_name, TENSOR_PROPERTIES["size"]).read(tensor))

    def is_like(value: Any) -> bool:
        with suppress(RuntimeError):  # Not every tensor has strides or a storage.
            return isinstance(value, torch.Tensor) and read(value) == read(final)
        return False

    return is_like


def _is_another_op(chain: list[_Call], below: _Call) -> bool:
    """A kernel that calls another op, or another op's kernel, is to blame for what it asks of that."""
    op, name = chain[-1].op, below.code.co_name
    if op is not None and below.op != op and (type(below.op) is type(op) or isinstance(op, torch._ops.OpOverload)):
        return True
    kernels = [c for c in chain if _KERNELS.search(c.code.co_filename) and not _is_plumbing(c.code.co_name)]
    is_helper = _is_plumbing(name) or name.startswith("_") or name.endswith("_helper")
    return bool(kernels) and (below.op != op or not is_helper)


def _is_plumbing(name: str) -> bool:
    return bool(_PLUMBING.fullmatch(name)) or name.startswith("dispatch_to_")


def _makers(program: _Call, final: Any, is_wrong: Callable[[Any], bool]) -> list[_Call]:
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


def _innermost(stack: list[_Call]) -> str:
    for call in reversed(stack):
        code = call.code
        if code.co_name in _DISPATCHING and call.op and code.co_filename.endswith("fake_tensor.py"):
            return f"the C++ kernel of {call.op}"
        if not (_is_plumbing(code.co_name) or code.co_filename.startswith(_NEVER_AT_FAULT)):
            return function_name(code.co_filename, code.co_qualname.replace(".<locals>", ""))
    return ""


def _who_changed(root: _Call, function: str) -> str:
    stacks = (stack for stack in root.walk() if stack[-1].code.co_name == function)
    for stack in stacks:
        starts = [at for at, call in enumerate(stack) if call.code.co_filename.startswith(PROGRAM_FILE)]
        if starts:
            askers = [call for call in stack[starts[0] :] if not _SYMBOLS.search(call.code.co_filename)]
            # C++ reads a size through the dispatcher, which says nothing of who wanted it.
            return "" if askers[-1].code.co_name in _DISPATCHING and askers[-1].op == _SIZE else _innermost(askers)
    return ""


def _who_bounded(number: Any) -> str:
    with _recording() as root:
        bounds = bound_sympy(number.node.expr, number.node.shape_env.var_to_range)
    for stack in root.walk():
        by_interpreter = len(stack) > 1 and stack[-2].code.co_name == "_run_sympy_handler"
        if by_interpreter and any(type(r) is ValueRanges and r == bounds for r in stack[-1].results):
            return _innermost(stack)
    return ""


def first_wrong(case: Case, finding: Finding) -> str:
    """For a finding on a path that traces. Empty if the hook cannot tell."""
    run = BY_NAME[finding.variant].prepare(case, build_program(case), case.inputs)
    with quietly(), _recording() as root:
        trace = run()
    if finding.property_name in _CHANGES:
        return _who_changed(root, _CHANGES[finding.property_name])
    address = finding.subject or (Address("out", (finding.step,)) if finding.step in case.outputs else None)
    if not address or not address.step:
        return ""
    final = argument_value(address, {"out": trace.out}, build_inputs)
    if finding.property_name == "range":
        return _who_bounded(final) if isinstance(final, SYMBOLIC) else ""
    program = [stack[-1] for stack in root.walk() if stack[-1].code.co_filename.startswith(PROGRAM_FILE)]
    last_run = [call for call in program if call.code.co_name == "program"][-1]
    return _innermost(_makers(last_run, final, _is_like(final, finding.property_name)))
