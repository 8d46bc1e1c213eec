"""Runs a script of the user's, and notes what it hands to `torch.compile`, `torch.export` or `make_fx`."""

import functools
import inspect
import os
import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path
from typing import Any

import torch
import torch._inductor
from torch._inductor import config as inductor_config
from torch._subclasses.fake_tensor import is_fake
from torch.fx.experimental import proxy_tensor
from torch.utils._pytree import tree_leaves

from shapefuzz.capture.recording import Recording, recorded
from shapefuzz.capture.translating import translated
from shapefuzz.capture.values import Inputs, NotCaptured
from shapefuzz.process.isolation import Limits, Send, run_child
from shapefuzz.strategies.case.codec import MAX_CALLS
from shapefuzz.strategies.model import Arguments, Input, Setting

_NUMBERS = count()
_TRACES = {"real": "proxy.real", "fake": "proxy.fake", "symbolic": "proxy.symbolic"}
# What a script may go on to do with an export, and the variant that does the same.
GOING_ON = {
    (torch.export.ExportedProgram, "run_decompositions"): "export.decomposed",
    (torch.export, "save"): "export.saved",
    (torch._inductor, "aoti_compile_and_package"): "aoti.dynamic",
}


@dataclass(frozen=True)
class Entry:
    """One call of an entry point. `dynamic` and `fullgraph` are as for `torch.compile`.

    `lost` names the script's settings for inductor, which a case cannot hold.
    """

    number: int
    line: int
    variant: str
    backend: str = "aot_eager"
    dynamic: bool | None = None
    fullgraph: bool = True
    lost: tuple[str, ...] = ()


@dataclass(frozen=True)
class Call:
    """One call of what an entry point was given. `code` is its source, or else `reason` says why there is none."""

    entry: Entry
    code: str = ""
    arguments: Arguments = ()
    storages: Arguments = ()
    reason: str = ""


@dataclass(frozen=True)
class Recorded:
    """Of an entry's first call."""

    entry: Entry
    recording: Recording = field(default_factory=Recording)
    reason: str = ""


@dataclass(frozen=True)
class WentOn:
    """The script has done more with its latest export, as this variant does."""

    variant: str


@dataclass(frozen=True)
class Exited:
    """`ending` is empty for an exit status of 0."""

    ending: str


def _settings(number: int) -> list[Setting]:
    """Every call has one in each place, with names from `number` on."""
    holds = {
        "inference_mode": torch.is_inference_mode_enabled(),
        "no_grad": not (torch.is_grad_enabled() or torch.is_inference_mode_enabled()),
        "autocast": torch.is_autocast_enabled("cpu"),
        "default_float64": torch.get_default_dtype() == torch.float64,
        "deterministic": torch.are_deterministic_algorithms_enabled(),
    }
    names = (name if is_set else "default" for name, is_set in holds.items())
    return [Setting(f"g{place}", name) for place, name in enumerate(names, number)]


def _calling_line() -> int:
    """0 if it is torch that calls, as `cond` does. A module's `compile` method speaks for its caller."""
    frame = sys._getframe(2)
    frame = frame.f_back or frame if frame.f_code.co_qualname == "Module.compile" else frame
    return 0 if frame.f_code.co_filename.startswith(tuple(torch.__path__)) else frame.f_lineno


def _named_dims(shapes: Any, args: dict[str, Any]) -> dict[int, set[int]]:
    """For the id of each argument, the dims that export was told are dynamic."""
    rows = list(map(shapes.get, args)) if isinstance(shapes, dict) else shapes
    rows = rows if isinstance(rows, list | tuple) else []
    dims = (
        row.items() if isinstance(row, dict) else enumerate(row if isinstance(row, list | tuple) else ())
        for row in rows
    )
    is_dynamic = [{dim for dim, kind in row if kind not in (None, torch.export.Dim.STATIC)} for row in dims]
    return {id(arg): row for arg, row in zip(args.values(), is_dynamic, strict=False)}


def _with_dynamic(spec: Input, dims: set[int]) -> Input:
    return replace(spec, dims=tuple("dynamic" if dim in dims else kind for dim, kind in enumerate(spec.dims)))


class _Watcher:
    def __init__(self, send: Send, limits: Limits) -> None:
        self.send, self.limits, self.calls = send, limits, dict[int, int]()
        self.config = inductor_config.get_config_copy()

    def _changed_config(self) -> list[str]:
        changed = (key for key, value in inductor_config.get_config_copy().items() if value != self.config.get(key))
        # Cases see to their own caches and random numbers.
        return [key for key in changed if "cache" not in key and key != "fallback_random"]

    def note(
        self, entry: Entry, function: Any, args: Any, kwargs: Any, dynamic: dict[int, set[int]] | None = None
    ) -> None:
        """Before the call itself, which may be the end of the process."""
        self.calls[entry.number] = earlier = self.calls.get(entry.number, -1) + 1
        if earlier >= MAX_CALLS:
            return
        if entry.variant == "compile.automatic" and any(map(is_fake, tree_leaves(args))):
            entry = replace(entry, variant="compile.in_fake_mode")
        if entry.backend == "inductor":
            entry = replace(entry, lost=(*entry.lost, *self._changed_config()))
        try:
            code = translated(function, args, kwargs, inputs := Inputs())
            declared = {name: (dynamic or {}).get(id(tensor), set()) for name, tensor in inputs.tensors.items()}
            specs = (_with_dynamic(s, declared.get(s.name, set())) if isinstance(s, Input) else s for s in inputs.specs)
            self.send(Call(entry, code, (*specs, *_settings(len(inputs.specs))), tuple(inputs.storages)))
        except NotCaptured as error:
            self.send(Call(entry, reason=str(error)))

        def record(send: Send) -> None:
            try:
                send(Recorded(entry, recorded(function, args, kwargs)))
            except NotCaptured as error:
                send(Recorded(entry, reason=str(error)))

        # In a fork, so that the script goes on as if the function had not run.
        for message in () if earlier else run_child(record, self.limits, lambda: self.send("alive")):
            self.send(message if isinstance(message, Recorded) else "alive")

    def _noting(self, entry: Entry, function: Any, result: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(result)
        def call(*args: Any, **kwargs: Any) -> Any:
            if not torch.compiler.is_compiling():
                self.note(entry, function, args, kwargs)
            return result(*args, **kwargs)

        return call

    def compile(self, real: Any, model: Any = None, *, line: int, **options: Any) -> Any:
        if model is None:
            return functools.partial(self.compile, real, line=line, **options)
        backend = options.get("backend", "inductor")
        # A backend of the script's own most often counts or records, and hands on to one of torch's.
        name = backend if isinstance(backend, str) else str(getattr(backend, "backend", "eager"))
        whole = bool(options.get("fullgraph"))
        lost = tuple(f"{key}=" for key in ("mode", "options") if options.get(key) not in (None, {}, "default"))
        entry = Entry(next(_NUMBERS), line, "compile.automatic", name, options.get("dynamic"), whole, lost)
        compiled = real(model, **options)
        if not isinstance(compiled, torch.nn.Module):
            return self._noting(entry, model, compiled)
        compiled.forward = self._noting(entry, model, compiled.forward)
        return compiled

    def export(self, real: Any, mod: Any, args: Any, kwargs: Any = None, *, line: int, **options: Any) -> Any:
        shapes = options.get("dynamic_shapes")
        has_ranges = any(hasattr(leaf, "__name__") for leaf in tree_leaves(shapes))
        variant = "export.strict" if options.get("strict") else "export.ranged" if has_ranges else "export.nonstrict"
        names = chain(inspect.signature(getattr(mod, "forward", mod)).parameters, map(str, count()))
        dynamic = _named_dims(shapes, dict(zip(names, args, strict=False)) | dict(kwargs or {}))
        self.note(Entry(next(_NUMBERS), line, variant), mod, args, kwargs or {}, dynamic)
        return real(mod, args, kwargs, **options)

    def make_fx(self, real: Any, f: Any, *args: Any, line: int, **options: Any) -> Any:
        mode = options.get("tracing_mode", args[1] if args[1:] else "real")
        variant = "proxy.pre_dispatch" if options.get("pre_dispatch") else _TRACES.get(mode, "proxy.real")
        entry = Entry(next(_NUMBERS), line, variant, dynamic=mode == "symbolic")
        return self._noting(entry, f, real(f, *args, **options))

    def going_on(self, variant: str, real: Any, *args: Any, line: int, **options: Any) -> Any:
        self.send(WentOn(variant))
        return real(*args, **options)


def _stand_before(owner: object, name: str, watch: Callable[..., Any]) -> None:
    real = getattr(owner, name)

    @functools.wraps(real)
    def entry_point(*args: Any, **options: Any) -> Any:
        line = _calling_line()
        return watch(real, *args, line=line, **options) if line else real(*args, **options)

    setattr(owner, name, entry_point)


def watch(script: Path, limits: Limits, send: Send) -> None:
    """Call it in a process of its own. The script runs as under `python SCRIPT`."""
    watcher = _Watcher(send, limits)
    _stand_before(torch, "compile", watcher.compile)
    _stand_before(torch.export, "export", watcher.export)
    _stand_before(proxy_tensor, "make_fx", watcher.make_fx)
    for (owner, name), variant in GOING_ON.items():
        _stand_before(owner, name, functools.partial(watcher.going_on, variant))
    # The key of a cached graph knows nothing of a patch to torch.
    torch.compiler.config.cache_key_tag = os.environ["TMPDIR"]
    sys.argv, sys.path[:0] = [str(script)], [str(script.resolve().parent)]
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        send(Exited(f"exits with {stop.code if isinstance(stop.code, int) else 1}" if stop.code else ""))
    except Exception as error:
        send(Exited(f"raises {type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"))
    else:
        send(Exited(""))
