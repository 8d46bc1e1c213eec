# oracle=identity
"""A cache hit returns a new SymNode where a miss returns the input's."""

import copy
from typing import Any

import torch
from torch._subclasses._fake_tensor_utils import _SymIntOutputStub

_extract = _SymIntOutputStub.extract


def extract(self: Any, key: Any, shape_env: Any) -> torch.SymInt:
    return torch.SymInt(copy.copy(_extract(self, key, shape_env).node))


_SymIntOutputStub.extract = extract  # type: ignore[method-assign]
