"""The functions and methods that a case may call: torch's public tensor ops, and what plugins register."""

import re
from functools import cache

import torch
import torch.nn.functional as F

REGISTERED: set[str] = set()
_ATEN = "torch.ops.aten."
# Public tensor functions written in Python, and conversions, for which ATen has no op of the same name.
_WITHOUT_ATEN_OP = (
    *torch.functional.__all__, "svd_lowrank", "pca_lowrank", "bfloat16", "bool", "byte", "cdouble", "cfloat", "char",
    "double", "float", "half", "int", "long", "short",
)  # fmt: skip
# Ops that open a file, or that leave it to their callers to check sizes and indices and so can corrupt memory.
_UNSAFE = re.compile(
    r"\.(_|from_file|set_|record_stream|pin_memory|sparse_|mkldnn_|fbgemm_|native_|unsafe_)"
    r"|_backward|ldl_solve|lu_solve|lu_unpack|ctc_loss"
)


# These private ops check their operands.
_CHECKED = (
    "_softmax", "_safe_softmax", "_log_softmax", "_chunk_cat", "_adaptive_avg_pool2d", "_upsample_bilinear2d_aa",
    "native_layer_norm", "native_dropout", "unsafe_chunk", "unsafe_split",
)  # fmt: skip
# By the op that it calls, the stem of the methods for each of Python's operators.
OPERATOR_METHODS = {
    "add": "add", "sub": "sub", "mul": "mul", "div": "truediv", "floor_divide": "floordiv", "remainder": "mod",
    "pow": "pow", "matmul": "matmul", "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor",
    "bitwise_left_shift": "lshift", "bitwise_right_shift": "rshift", "bitwise_not": "invert", "neg": "neg",
    "abs": "abs", "eq": "eq", "ne": "ne", "lt": "lt", "le": "le", "gt": "gt", "ge": "ge",
}  # fmt: skip


@cache
def _dispatched() -> frozenset[str]:
    return frozenset(torch._C._dispatch_get_all_op_names())


def _aten_names() -> set[str]:
    qualified = (name.partition(".")[0] for name in _dispatched())
    return {name.removeprefix("aten::") for name in qualified if name.startswith("aten::")}


@cache
def _of_torch() -> frozenset[str]:
    overridable = torch.overrides.get_overridable_functions()
    spaces = {"F": F, "torch.linalg": torch.linalg, "torch.fft": torch.fft, "torch.special": torch.special}
    callees = {f"torch.{name}" for name in (*_aten_names(), *_WITHOUT_ATEN_OP)}
    for prefix, space in spaces.items():
        ops = {id(function) for function in overridable[space]}
        callees |= {f"{prefix}.{name}" for name, value in vars(space).items() if id(value) in ops}
    callees |= {f"F.{name}" for name in _aten_names() if hasattr(F, name)}
    callees |= {f"torch.masked.{name}" for name in torch.masked._ops.__all__}
    callees |= {f"torch.signal.windows.{name}" for name in torch.signal.windows.__all__}
    safe = {callee for callee in callees if not _UNSAFE.search(callee)}
    safe |= {f"torch.{name}" for name in _aten_names() if name in _CHECKED or name.startswith("_foreach_")}
    methods = (f"__{side}{stem}__" for stem in (*OPERATOR_METHODS.values(), "div") for side in ("", "r", "i"))
    return frozenset(safe | {f"torch.{name}" for name in methods if hasattr(torch.Tensor, name)})


@cache
def _is_allowed_overload(name: str) -> bool:
    """For `add.Scalar`, or for `add`. A pointwise op checks its operands, even if it is private or a backward."""
    op, _, overload = name.partition(".")
    if f"aten::{name.removesuffix('.default')}" not in _dispatched():
        return False
    tags = getattr(getattr(torch.ops.aten, op), overload or "default").tags
    return f"torch.{op}" in _of_torch() or torch.Tag.pointwise in tags


def is_allowed(callee: str) -> bool:
    """By dotted name. `torch.f` stands for the method `f` as well."""
    is_overload = callee.startswith(_ATEN) and _is_allowed_overload(callee.removeprefix(_ATEN))
    return is_overload or callee in REGISTERED or callee in _of_torch()


def callees() -> frozenset[str]:
    return _of_torch() | REGISTERED
