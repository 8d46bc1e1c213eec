"""What a process does once before it forks, so that its forks start fast."""

import atexit
import gc
import importlib
from contextlib import suppress
from dataclasses import replace
from functools import cache

import torch

from shapefuzz.oracles.judge import judge
from shapefuzz.process.helper import hide_gpus
from shapefuzz.strategies.case.codec import from_json

# By sympy's simplify, and by the first backward pass.
_IMPORTED_LATE = {False: ["sympy.physics.units"], True: ["torch._inductor.lowering", "torch._inductor.pattern_matcher"]}
_WARM_UP = {
    "format": 1,
    "inputs": [{"name": "x0", "sizes": [2, 3]}],
    "steps": ["v0 = x0.t().reshape(-1)[1:].mul(x0.size(0) // 2).sum()"],
}


def warm_up(compiled: bool) -> None:
    """Pay torch's lazy imports once, so that forks do not each pay them."""
    hide_gpus()
    _warm_up(False)
    _warm_up(compiled)


@cache
def _warm_up(compiled: bool, /) -> None:
    # A fork of a process that has run a parallel op hangs.
    torch.set_num_threads(1)
    # No gradients: on CUDA builds, autograd refuses to run in a fork of a process that has used it.
    case = from_json(_WARM_UP)
    with suppress(Exception):  # A plugin's mistake is reported by the first worker that meets it, with its case.
        judge(replace(case, variants=("compile.dynamic", "export.nonstrict")) if compiled else case, probing=False)
    for module in _IMPORTED_LATE[compiled]:
        importlib.import_module(module)
    gc.collect()
    gc.freeze()
    # Frozen objects are never freed, which Triton's bindings would report at length as leaks.
    atexit.register(gc.unfreeze)
    # Tracing makes many cycles, and a worker does not live long enough to need them collected at once.
    gc.set_threshold(50_000, 20, 20)


@cache
def warm_up_inductor() -> None:
    """Probe the CPU and precompile inductor's header once. That takes half a minute, and forks inherit it."""
    warm_up(compiled=True)
    with suppress(Exception):  # As in `_warm_up`.
        judge(replace(from_json(_WARM_UP), variants=("inductor.static",)), probing=False)
