"""The functions and methods that a case may call: torch's public tensor ops, and what plugins register."""

from functools import cache

import torch
import torch.nn.functional as F

REGISTERED: set[str] = set()
# Public tensor functions written in Python, and conversions, for which ATen has no op of the same name.
_WITHOUT_ATEN_OP = (
    *torch.functional.__all__, "svd_lowrank", "pca_lowrank", "bfloat16", "bool", "byte", "cdouble", "cfloat", "char",
    "double", "float", "half", "int", "long", "short",
)  # fmt: skip
# ATen ops that open a file, or that let a program reach memory which is not its tensors'.
_UNSAFE = ("from_file", "set_", "set_data", "record_stream", "pin_memory", "sparse_", "mkldnn_", "fbgemm_")


def _aten_names() -> set[str]:
    qualified = (name.partition(".")[0] for name in torch._C._dispatch_get_all_op_names())
    names = {name.removeprefix("aten::") for name in qualified if name.startswith("aten::")}
    return {name for name in names if not name.startswith(("_", *_UNSAFE))}


@cache
def _of_torch() -> frozenset[str]:
    overridable = torch.overrides.get_overridable_functions()
    spaces = {"F": F, "torch.linalg": torch.linalg, "torch.fft": torch.fft, "torch.special": torch.special}
    callees = {f"torch.{name}" for name in (*_aten_names(), *_WITHOUT_ATEN_OP)}
    for prefix, space in spaces.items():
        ops = {id(function) for function in overridable[space]}
        callees |= {f"{prefix}.{name}" for name, value in vars(space).items() if id(value) in ops and name[0] != "_"}
    callees |= {f"F.{name}" for name in _aten_names() if hasattr(F, name)}
    callees |= {f"torch.masked.{name}" for name in torch.masked._ops.__all__}
    return frozenset(callees | {f"torch.signal.windows.{name}" for name in torch.signal.windows.__all__})


def callees() -> frozenset[str]:
    """Dotted names. `torch.f` stands for the method `f` as well."""
    return _callees(frozenset(REGISTERED))


@cache
def _callees(registered: frozenset[str]) -> frozenset[str]:
    return _of_torch() | registered | {f"torch.{name}" for name in registered if "." not in name}
