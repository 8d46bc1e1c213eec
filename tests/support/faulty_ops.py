"""Custom ops with wrong fake kernels, so that tests of our own code need none of torch's live bugs.

Case files may call them, and campaigns do not draw them.
"""

import torch
from torch.fx.experimental.symbolic_shapes import has_free_symbols

from shapefuzz.strategies.case.allowed import REGISTERED


def _define(name, fake):
    def real(x: torch.Tensor) -> torch.Tensor:
        return x.clone(memory_format=torch.contiguous_format)

    torch.library.custom_op(f"faulty::{name}", real, mutates_args=()).register_fake(fake)
    REGISTERED.add(f"torch.ops.faulty.{name}")


_define("column_major", lambda x: x.new_empty(x.shape[::-1]).permute(*reversed(range(x.dim()))))
_define("aliases", lambda x: x.view(x.shape))
_define("keeps_offset", lambda x: x.new_empty(x.storage_offset() + x.numel())[x.storage_offset() :].view(x.shape))
_define("pins", lambda x: x.new_empty([int(size) for size in x.shape]))
_define("pads_unless_pinned", lambda x: x.new_empty_strided(x.shape, [2 if has_free_symbols(x) else 1]))
