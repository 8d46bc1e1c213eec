"""shapefuzz finds where PyTorch's symbolic-shape stack disagrees with eager PyTorch.

Names load on first use, so that `--help` and the pytest plugin do not import torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shapefuzz.checks.function import check, check_export
    from shapefuzz.checks.op.check import check_op
    from shapefuzz.checks.result import NoVerdict, Result
    from shapefuzz.checks.steps.check import check_steps
    from shapefuzz.checks.subclass.check import check_subclass
    from shapefuzz.oracles.finding import Severity
    from shapefuzz.plugins import register_oracle, register_subclass
    from shapefuzz.strategies.generate.ops.registry import register_op

_HOMES = {
    "NoVerdict": "checks.result",
    "Result": "checks.result",
    "Severity": "oracles.finding",
    "check": "checks.function",
    "check_export": "checks.function",
    "check_op": "checks.op.check",
    "check_steps": "checks.steps.check",
    "check_subclass": "checks.subclass.check",
    "register_op": "strategies.generate.ops.registry",
    "register_oracle": "plugins",
    "register_subclass": "plugins",
}
__all__ = [
    "NoVerdict",
    "Result",
    "Severity",
    "check",
    "check_export",
    "check_op",
    "check_steps",
    "check_subclass",
    "register_op",
    "register_oracle",
    "register_subclass",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
