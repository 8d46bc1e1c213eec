"""Settings for the runs that others are held against."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch

# One rounding of `0.999 ** step` to float32 does as much as this relative error in the step.
_STEP_ERROR = 2**-13


@contextmanager
def stance(name: str) -> Iterator[None]:
    """`set_stance`, but for ops such as `torch.cond`. Even in eager they compile, to find their closures."""
    compile_function = torch.compile

    def compile_for_torch(function: Any = None, **options: Any) -> Any:
        compiled = compile_function(function, **options)
        is_local = "<locals>" in getattr(function, "__qualname__", "")
        is_torchs = is_local and function.__module__.startswith(("torch._higher_order_ops", "torch.nn.attention"))
        return torch.compiler.set_stance("default")(compiled) if is_torchs else compiled

    with torch.compiler.set_stance(name), patch.object(torch, "compile", compile_for_torch):
        yield


@contextmanager
def rounded_steps() -> Iterator[None]:
    """Compiled, an optimizer works out `1 - beta ** step` in float32 and not in Python. No dispatch mode sees that."""
    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith("torch.optim.") and hasattr(module, "_get_value"):
                stack.enter_context(patch.object(module, "_get_value", lambda step: float(step) * (1 + _STEP_ERROR)))
        yield
