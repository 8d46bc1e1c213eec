# oracle=guards paths=compile
"""Dynamo does not guard on the value of a Python constant that it has read from an attribute or a container."""

from typing import Any

from torch._dynamo.guards import GuardBuilder
from torch._dynamo.source import LocalSource

_equals_match = GuardBuilder.EQUALS_MATCH


def equals_match(self: Any, guard: Any, *args: Any, **kwargs: Any) -> None:
    if isinstance(guard.originating_source, LocalSource):
        _equals_match(self, guard, *args, **kwargs)


GuardBuilder.EQUALS_MATCH = equals_match  # type: ignore[method-assign]
