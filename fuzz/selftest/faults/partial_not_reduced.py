# oracle=values paths=compile,ranks subclasses=dtensor
"""Redistributing a Partial DTensor takes the ranks' maximum, and not their sum."""

from typing import Any

from torch.distributed.tensor import Partial

_reduce_value, _reduce_shard_value = Partial._reduce_value, Partial._reduce_shard_value


def reduce_value(self: Any, *args: Any) -> Any:
    return _reduce_value(Partial("max"), *args)


def reduce_shard_value(self: Any, *args: Any) -> Any:
    return _reduce_shard_value(Partial("max"), *args)


Partial._reduce_value = reduce_value  # type: ignore[method-assign,assignment]
Partial._reduce_shard_value = reduce_shard_value  # type: ignore[method-assign,assignment]
