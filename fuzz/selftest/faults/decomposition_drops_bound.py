# oracle=values paths=inductor
"""Inductor's decompositions of clamp and hardtanh leave out the upper bound."""

from typing import Any

import torch
from torch._inductor import decomposition


def clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    return x.clone() if min is None else x.clamp_min(min)


for op in (torch.ops.aten.clamp.default, torch.ops.aten.hardtanh.default):
    decomposition.decompositions[op] = clamp
decomposition.fast_random_decomps.cache_clear()
