"""What a process does once before it forks, so that its forks start fast."""

import atexit
import gc
import importlib
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache

import psutil
import torch

from shapefuzz.oracles.judge import judge
from shapefuzz.process.canary import require_working
from shapefuzz.process.folders import own_compiler_cache
from shapefuzz.process.helper import hide_gpus
from shapefuzz.process.isolation import kill_all
from shapefuzz.reports.inline import definitions
from shapefuzz.strategies.case.codec import from_json
from shapefuzz.strategies.errors import UsageError

SECONDS_TO_WARM_UP = 300
_FOR_GOOD = ExitStack()
# By sympy's simplify, and by the first backward pass.
_IMPORTED_LATE = {False: ["sympy.physics.units"], True: ["torch._inductor.lowering", "torch._inductor.pattern_matcher"]}
_WARM_UP = {
    "format": 1,
    "inputs": [{"name": "x0", "sizes": [2, 3]}],
    "steps": ["v0 = x0.t().reshape(-1)[1:].mul(x0.size(0) // 2).sum()"],
}


class _OutOfTime(BaseException):
    """No Exception, which torch would catch."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """For a warm-up, which no other process watches. One that is cut short leaves torch unfit to use."""

    process = psutil.Process()
    older = set(process.children())

    def give_up(*_: object) -> None:
        started = set(process.children()) - older
        kill_all([member for child in started for member in (child, *child.children(recursive=True))])
        raise _OutOfTime

    before = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    except _OutOfTime:
        hint = "inductor's first start on a machine takes about half a minute"
        raise UsageError(f"time ran out: a trivial program was still compiling after {seconds:.0f}s; {hint}") from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def warm_up(compiled: bool) -> None:
    """Pay torch's lazy imports once, so that forks do not each pay them."""
    hide_gpus()
    _warm_up(False)
    _warm_up(compiled)


@cache
def _warm_up(compiled: bool, /) -> None:
    # A fork of a process that has run a parallel op hangs.
    torch.set_num_threads(1)
    if compiled:
        _FOR_GOOD.enter_context(own_compiler_cache())
    # No gradients: on CUDA builds, autograd refuses to run in a fork of a process that has used it.
    case = from_json(_WARM_UP)
    with suppress(Exception):  # A plugin's mistake is reported by the first worker that meets it, with its case.
        judge(replace(case, variants=("compile.dynamic", "export.nonstrict")) if compiled else case, probing=False)
    for module in _IMPORTED_LATE[compiled]:
        importlib.import_module(module)
    definitions()  # Each script is made of these.
    gc.collect()
    gc.freeze()
    # Frozen objects are never freed, which Triton's bindings would report at length as leaks.
    atexit.register(gc.unfreeze)
    # Tracing makes many cycles, and a worker does not live long enough to need them collected at once.
    gc.set_threshold(50_000, 20, 20)


@cache
def warm_up_inductor() -> None:
    """The canary builds the one kernel that this takes. A view needs none, and loads the rest of inductor."""
    warm_up(compiled=True)
    view = from_json({**_WARM_UP, "steps": ["v0 = x0.t()"], "variants": ["inductor.static"]})
    with suppress(Exception):  # As in `_warm_up`. Whoever needs a compiler asks the canary.
        require_working(view.variants)
        judge(view, probing=False)
