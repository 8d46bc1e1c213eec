# oracle=aliasing paths=compile
"""Dynamo forgets what a function has done to a dict or a set that it was given."""

from typing import Any

from torch._dynamo.side_effects import SideEffects

_get_modified_vars = SideEffects._get_modified_vars


def get_modified_vars(self: Any) -> Any:
    modified = _get_modified_vars(self)
    return [variable for variable in modified if not type(variable).__name__.endswith(("DictVariable", "SetVariable"))]


SideEffects._get_modified_vars = get_modified_vars  # type: ignore[method-assign]
