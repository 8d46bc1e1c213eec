"""Turning off whatever compiling a model does of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch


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
