"""The function at fault, and which functions can never be that."""

import inspect
import re
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

import sympy
import torch

from shapefuzz import oracles
from shapefuzz.triage.locating.calls import Call

TORCH_FOLDER = Path(torch.__file__).parent
KERNELS = re.compile(r"/(_refs|_decomp|_prims)/|/(_meta_registrations|fake_impls)\.py")
DISPATCHING = ("__torch_dispatch__", "dispatch", "_cached_dispatch_impl", "_dispatch_impl")
# Functions that only pass a call or a result on.
_PLUMBING = re.compile(
    r"_*(fn|f|wrap\w*|inner\w*|call__|new__|torch_function__|decompose|cast|increase_prec|\w+_wrapper)|<\w+>"
    r"|dispatch_to_\w*"
)
_NEVER_AT_FAULT = (
    "<", str(Path(sympy.__file__).parent), str(Path(oracles.__file__).parent), torch.utils._pytree.__file__,
    torch.nn.functional.__file__, torch._prims_common.wrappers.__file__,
)  # fmt: skip
_STANDARD_LIBRARY = Path(inspect.__file__).parent


class Culprit(NamedTuple):
    """`part` tells apart the causes in a function that serves many ops or fields. A kernel serves one op."""

    name: str = ""
    part: str = ""
    is_kernel: bool = False


NOBODY = Culprit()


def _part(op: Any) -> str:
    return str(op._opname.removesuffix("_")) if op else ""


def is_plumbing(name: str) -> bool:
    return bool(_PLUMBING.fullmatch(name))


def function_name(file: str, name: str) -> str:
    """FILE:FUNCTION, the same on every machine."""
    path = Path(file)
    shown = path.relative_to(TORCH_FOLDER.parent) if path.is_relative_to(TORCH_FOLDER) else path.name
    return f"{shown}:{name}"


def _name(code: CodeType) -> str:
    return function_name(code.co_filename, code.co_qualname.replace(".<locals>", ""))


def culprit(function: Any, part: str = "") -> Culprit:
    return Culprit(_name(inspect.unwrap(function).__code__), part)


def entry(function: Any, op: Any, role: str) -> Culprit:
    """The op's function in a table. One that a factory has made has the same name for all ops."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if not code or re.fullmatch(r"_*(fn|f|inner)|<lambda>", code.co_name):
        return Culprit(f"the {role} of {op.overloadpacket}", _part(op))
    return Culprit(_name(code), _part(op) if "<locals>" in code.co_qualname else "", is_kernel=True)


def innermost(stack: list[Call]) -> Culprit:
    """The last function in the stack that does more than pass the call on."""
    for at, call in reversed(list(enumerate(stack))):
        code, op = call.code, call.op if isinstance(call.op, torch._ops.OpOverload) else None
        runs_op = any(below.code.co_filename == torch._ops.__file__ for below in stack[at:])
        if op and runs_op and code.co_name in DISPATCHING and code.co_filename.endswith("fake_tensor.py"):
            return Culprit(f"the C++ kernel of {op.overloadpacket}", _part(op))
        is_library = code.co_filename.startswith(_NEVER_AT_FAULT) or Path(code.co_filename).parent == _STANDARD_LIBRARY
        if not (is_plumbing(code.co_name) or is_library):
            is_kernel = bool(KERNELS.search(code.co_filename))
            serves_many = "<locals>" in code.co_qualname if is_kernel else any(a is op for a in call.arguments)
            return Culprit(_name(code), _part(op) if serves_many else "", is_kernel)
    return NOBODY
