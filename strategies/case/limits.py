"""The limits that only running a case can check: the size of what its steps make."""

import torch
from torch.utils._pytree import tree_leaves

from shapefuzz.strategies.case.source import build_inputs, namespace
from shapefuzz.strategies.input_kinds.tensor import MAX_TENSOR_BYTES
from shapefuzz.strategies.model import Case

MAX_INT_BITS = 4096


def broken_limit(case: Case) -> str | None:
    """Runs eager step by step. Call it in a process with a memory cap."""
    for other in filter(None, (case.twin, *case.history)):
        if reason := broken_limit(other):
            return reason
    for call in case.calls:
        scope = namespace()
        try:
            scope.update(zip((spec.name for spec in call), build_inputs(call), strict=True))
            for step in case.steps:
                scope[step.name] = eval(step.code, scope)
                if any(map(_too_large, tree_leaves(scope[step.name]))):
                    raise MemoryError
        except Exception as error:
            # Any other error is eager's answer to the case, which the oracles will judge.
            if isinstance(error, MemoryError) or "allocate memory" in str(error):
                return f"a step exceeds the limit of {MAX_TENSOR_BYTES} bytes a tensor or {MAX_INT_BITS} bits an int"
    return None


def _too_large(value: object) -> bool:
    if isinstance(value, torch.Tensor):
        return value.numel() * value.element_size() > MAX_TENSOR_BYTES
    return isinstance(value, int) and value.bit_length() > MAX_INT_BITS
