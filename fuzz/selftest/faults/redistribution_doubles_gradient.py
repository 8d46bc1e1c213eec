# oracle=values paths=compile,ranks subclasses=dtensor
"""The backward pass of a DTensor's redistribution doubles the gradient."""

from typing import Any

from torch.distributed.tensor._redistribute import Redistribute

_backward = Redistribute.backward


def backward(ctx: Any, gradient: Any) -> Any:
    return _backward(ctx, gradient * 2)


Redistribute.backward = staticmethod(backward)  # type: ignore[method-assign,assignment]
