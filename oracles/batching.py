"""Compiling many cases ahead of their runs, with all their kernels in one C++ file.

The C++ compiler takes over a second for any file, and little more for each further kernel. Each case keeps its own
graph, so its kernels are the ones that it would get alone, and they are built with inductor's own flags.
"""

import array
import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, TypeVar
from unittest.mock import patch

import torch
from torch._inductor.codecache import CppPythonBindingsCodeCache
from torch._inductor.exc import CppCompileError
from torch._subclasses.fake_tensor import FakeTensorMode

from shapefuzz.oracles.execute.calling import Compiled, compiled_for, reset
from shapefuzz.oracles.execute.eager import fresh_inputs
from shapefuzz.oracles.paths.compile import own_disk_cache
from shapefuzz.oracles.paths.registry import BY_NAME
from shapefuzz.strategies.model import Case

Key = TypeVar("Key")
BATCHED_VARIANTS = ("inductor.static", "inductor.dynamic")
_BUILDS = 3


class _NotBuilt(Exception):
    """Ends a call at its first kernel, since what follows would work on garbage."""


@dataclass
class _Kernel:
    """Stands for a kernel. `run` is set once it is built. `alone` builds it with torch's own bindings."""

    types: list[str]
    source: str
    alone: Callable[[], Callable[..., None]]
    run: Callable[[int], None] | None = None

    def __call__(self, *args: Any) -> None:
        if self.run is None:
            raise _NotBuilt
        kinds = (torch.Tensor if kind.endswith("*") else int for kind in self.types)
        if len(args) != len(self.types) or not all(map(isinstance, args, kinds)):
            return self.alone()(*args)
        words = array.array("q", [arg.data_ptr() if torch.is_tensor(arg) else arg for arg in args])
        return self.run(words.buffer_info()[0])


def _joined(kernels: Mapping[int, _Kernel]) -> str:
    """With one entry, which takes the number of a kernel and the address of its arguments."""
    parts, calls = [], []
    for number, kernel in kernels.items():
        parts += [f"#define kernel kernel_{number}", f'#line 1 "kernel_{number}.cpp"', kernel.source, "#undef kernel"]
        arguments = ", ".join(f"({kind}) words[{position}]" for position, kind in enumerate(kernel.types))
        calls.append(f"case {number}: return kernel_{number}({arguments});")
    entry = ['extern "C" void kernel(int64_t number, uintptr_t address) {', "auto words = (int64_t*) address;"]
    header = "#include <torch/csrc/inductor/cpp_prefix.h>"
    return "\n".join([header, *parts, '#line 1 "entry.cpp"', *entry, "switch (number) {", *calls, "}}", ""])


def _build(kernels: dict[int, _Kernel], load: Callable[..., Any]) -> None:
    """Those that the compiler rejects stay unbuilt."""
    for _ in range(_BUILDS if kernels else 0):
        try:
            entry = load(["int64_t", "uintptr_t"], _joined(kernels))
        except CppCompileError as error:
            rejected = {int(number) for number in re.findall(r"kernel_(\d+)\.cpp:\d", _errors_in(str(error)))}
            kernels = {number: kernel for number, kernel in kernels.items() if number not in rejected}
            if rejected and kernels:
                continue
        except ImportError:  # A kernel may use a symbol that nothing defines.
            pass
        else:
            for number, kernel in kernels.items():
                kernel.run = partial(entry, number)
        return


def _errors_in(output: str) -> str:
    """A kernel that only draws a warning can stay."""
    return "\n".join(re.findall(r".*(?:error:|required from|requested here).*", output))


@dataclass
class _HeldBack:
    """In place of `load_pybinding`. `latest` collects the kernels of one case."""

    original: Callable[..., Any]
    by_source: dict[str, _Kernel] = field(default_factory=dict)
    latest: list[_Kernel] = field(default_factory=list)

    def hold(self, types: list[str], source: str) -> Any:
        self.latest.append(
            self.by_source.setdefault(source, _Kernel(types, source, cache(partial(self.original, types, source))))
        )
        return self.latest[-1]


def can_compile_ahead(case: Case) -> bool:
    is_plain = not (case.has_subclasses or case.has_python_state or case.history)
    return is_plain and len(case.variants) == 1 and case.variants[0] in BATCHED_VARIANTS


def compiled_ahead(
    cases: Mapping[Key, Case], around: Callable[[Key | None], AbstractContextManager[Any]]
) -> dict[Key, Compiled]:
    """A case that does not compile is left out, to fail alone. Judge the others before anything resets Dynamo.

    Each case is compiled inside `around(key)`, and the C++ compiler runs inside `around(None)`.
    """
    held, found = _HeldBack(CppPythonBindingsCodeCache.load_pybinding), dict[Key, tuple[Compiled, list[_Kernel]]]()
    options = torch._functorch.config
    # Where torch lacks this option, a backward pass compiles its own kernels when it first runs.
    backward_too = {name: True for name in ["force_non_lazy_backward_lowering"] if hasattr(options, name)}
    reset()
    with (
        own_disk_cache(generates_code=True),
        options.patch(backward_too),
        torch._inductor.config.patch(fx_graph_cache=False),
        patch.object(CppPythonBindingsCodeCache, "load_pybinding", held.hold),
    ):
        for key, case in cases.items():
            FakeTensorMode.cache_clear()
            held.latest, compiled = [], compiled_for(case, BY_NAME[case.variants[0]])
            with around(key), suppress(Exception):
                with suppress(_NotBuilt):
                    compiled.function(*fresh_inputs(case.inputs))
                found[key] = compiled, held.latest
        with around(None):
            _build(dict(enumerate(held.by_source.values())), held.original)
    return {key: compiled for key, (compiled, kernels) in found.items() if all(kernel.run for kernel in kernels)}


def reusing_kernels() -> AbstractContextManager[Any]:
    """For the tries of one reduction, many of which generate the same C++. All before that step is done afresh."""
    load, built = CppPythonBindingsCodeCache.load_pybinding, dict[tuple[Any, ...], Any]()

    def load_once(types: list[str], source: str) -> Any:
        key = (*types, source, torch._inductor.config.cpp.simdlen)
        if key not in built:
            built[key] = load(types, source)
        return built[key]

    return patch.object(CppPythonBindingsCodeCache, "load_pybinding", load_once)
