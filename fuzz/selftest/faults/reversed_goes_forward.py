# oracle=arithmetic paths=compile
"""Under Dynamo, `reversed` gives the items in their own order."""

from typing import Any

from torch._dynamo.variables import BuiltinVariable

_call_function = BuiltinVariable.call_function


def call_function(self: Any, tx: Any, args: Any, kwargs: Any) -> Any:
    return args[0] if self.fn is reversed else _call_function(self, tx, args, kwargs)


BuiltinVariable.call_function = call_function  # type: ignore[method-assign]
