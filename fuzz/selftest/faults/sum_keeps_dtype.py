# oracle=metadata
"""Fake sums of small integers and bools are not widened."""

from typing import Any

from torch._subclasses.fake_tensor import FakeTensorMode

_dispatch = FakeTensorMode.dispatch


def dispatch(self: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    out: Any = _dispatch(self, func, types, args, kwargs or {})
    if func.namespace == "aten" and func.__name__.startswith(("sum.", "cumsum.")) and not (kwargs or {}).get("dtype"):
        with self:
            return out.to(args[0].dtype)
    return out


FakeTensorMode.dispatch = dispatch  # type: ignore[method-assign]
