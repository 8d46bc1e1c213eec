"""Canaries: trivial uses of torch that show whether this environment can compile at all.

None runs an op of the case or generates code, so a bug in torch or a planted fault is not taken for a broken machine.
"""

import inspect
import re
import shutil
import tempfile
from collections.abc import Collection
from functools import cache

import torch

from shapefuzz.oracles.judge import quietly
from shapefuzz.oracles.paths.compile import own_disk_cache
from shapefuzz.process.folders import own_compiler_cache
from shapefuzz.strategies.availability import GENERATING_CODE, has_compiler
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.model import compiles

_MEGABYTES_OF_DISK = 16
_KERNEL = '#include <torch/csrc/inductor/cpp_prefix.h>\nextern "C" void kernel(float* out) { out[0] = 1; }\n'


def require_working(variants: Collection[str], backend: str | None = None) -> None:
    """Raises a UsageError with the cause, unless the variants can compile here. `backend` is the compile path's."""
    require_disk_space()
    compiled = [variant for variant in variants if compiles(variant)]
    with quietly():
        if compiled and (fault := dynamo_fault()):
            raise UsageError(fault)
        if compiled and (backend == "inductor" or set(compiled) & set(GENERATING_CODE)):
            _require_compiler(tuple(torch._inductor.config.cpp.cxx))


def require_disk_space() -> None:
    """On a full disk a script cannot say how it failed, and its finding would pass for a flaky one."""
    folder = tempfile.gettempdir()
    if shutil.disk_usage(folder).free < _MEGABYTES_OF_DISK << 20:
        raise UsageError(f"the disk of {folder} has less than {_MEGABYTES_OF_DISK} MB free; make room, or set TMPDIR")


def dynamo_fault() -> str | None:
    """A backend that raises has to be called, and its error has to come out."""
    graphs = []

    def refuse(graph: torch.fx.GraphModule, inputs: object) -> None:
        graphs.append(graph)
        raise NotImplementedError

    def canary(x: torch.Tensor) -> torch.Tensor:
        return x.ravel()

    canary.__code__ = canary.__code__.replace()  # Dynamo remembers the code that it has given up on.
    try:
        torch.compile(canary, backend=refuse)(torch.ones(2))
    except Exception:
        return None
    if graphs:
        return "Dynamo hides its errors and runs eager: unset TORCHDYNAMO_SUPPRESS_ERRORS, or config.suppress_errors"
    return "torch.compile compiles nothing: unset TORCHDYNAMO_DISABLE and TORCH_COMPILE_DISABLE, or the stance in force"


# For an interpreter that has torch and nothing of shapefuzz.
DYNAMO_SCRIPT = f"import torch\n{inspect.getsource(dynamo_fault)}\nraise SystemExit(dynamo_fault())"


@cache
def _require_compiler(names: tuple[str | None, ...]) -> None:
    """Builds a kernel as inductor does. That probes the CPU and precompiles the header, which forks then inherit."""
    from torch._inductor.codecache import CppPythonBindingsCodeCache

    named = " or ".join(filter(None, names))
    if not has_compiler():
        raise UsageError(f"inductor needs a C++ compiler, and {named} was not found; install one, or set CXX")
    try:
        with own_compiler_cache(), own_disk_cache(generates_code=True):
            CppPythonBindingsCodeCache.load_pybinding(["float*"], _KERNEL)
    except Exception as error:
        complaint = re.search(r"(fatal )?error: .*", str(error))
        cause = complaint[0] if complaint else f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        raise UsageError(f"the C++ compiler {named} cannot build a trivial kernel for inductor: {cause}") from None
