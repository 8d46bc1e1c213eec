"""Which variants and backends this machine and this release of torch can run."""

import importlib.util
import shutil
from functools import cache

import torch._dynamo
import torch._inductor.config

from shapefuzz.strategies.errors import require_known

GENERATING_CODE = ("inductor.static", "inductor.dynamic", "inductor.overwritten", "inductor.restarted", "aoti.dynamic")


@cache
def missing_for(variant: str) -> str | None:
    """What the variant needs and lacks, if anything."""
    if variant in GENERATING_CODE and not any(name and shutil.which(name) for name in torch._inductor.config.cpp.cxx):
        return "a C++ compiler"
    if variant == "fake.cpp" and not hasattr(torch._dynamo.config, "use_cpp_fake_tensor"):
        return "a torch with fake tensors in C++"
    if variant == "ranks.local" and not importlib.util.find_spec("torch.distributed._local_tensor"):
        return "a torch with LocalTensorMode"
    return None


def require_backend(backend: object) -> None:
    require_known("backend", backend, torch._dynamo.list_backends(exclude_tags=()))
