"""Which variants and backends this machine and this release of torch can run."""

import importlib.util
import shutil
from functools import cache

import torch._dynamo
import torch._inductor.config

from shapefuzz.strategies.errors import require_known
from shapefuzz.strategies.model import Case

GENERATING_CODE = ("inductor.static", "inductor.dynamic", "inductor.overwritten", "inductor.restarted", "aoti.dynamic")


def has_compiler() -> bool:
    return any(name and shutil.which(name) for name in torch._inductor.config.cpp.cxx)


@cache
def missing_for(variant: str) -> str | None:
    """What the variant needs and lacks, if anything."""
    if variant in GENERATING_CODE and not has_compiler():
        return "a C++ compiler"
    if variant.endswith(".restarted") and torch.compiler.config.force_disable_caches:
        return "torch's caches on disk"
    if variant == "cached.shared" and not torch._dynamo.config.fake_tensor_cache_enabled:
        return "the dispatch cache of fake tensors"
    if variant == "fake.cpp" and not hasattr(torch._dynamo.config, "use_cpp_fake_tensor"):
        return "a torch with fake tensors in C++"
    if variant == "ranks.local" and not importlib.util.find_spec("torch.distributed._local_tensor"):
        return "a torch with LocalTensorMode"
    return None


def require_backend(backend: object) -> None:
    require_known("backend", backend, torch._dynamo.list_backends(exclude_tags=()))


def generates_code(case: Case) -> bool:
    """Then each run takes the C++ compiler a second or more."""
    return bool(set(case.variants) & set(GENERATING_CODE))
