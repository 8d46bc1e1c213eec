"""The functions and methods that a case may call: torch's public tensor ops, and what plugins register."""

import re
from functools import cache

import torch
import torch.nn.functional as F

REGISTERED: set[str] = set()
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


def _aten_names() -> set[str]:
    qualified = (name.partition(".")[0] for name in torch._C._dispatch_get_all_op_names())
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
    return frozenset(callee for callee in callees if not _UNSAFE.search(callee))


def is_allowed(callee: str) -> bool:
    """By dotted name. `torch.f` stands for the method `f` as well."""
    return callee in REGISTERED or callee in _of_torch()


def callees() -> frozenset[str]:
    return _of_torch() | REGISTERED
