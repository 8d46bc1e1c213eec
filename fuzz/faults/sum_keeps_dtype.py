"""Fake sums of small integers and bools are not widened."""

from typing import Any

from torch._subclasses.fake_tensor import FakeTensorMode

_dispatch = FakeTensorMode.dispatch


def dispatch(self: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    kept = {"dtype": args[0].dtype} if func.__name__ in ("sum.default", "sum.dim_IntList", "cumsum.default") else {}
    return _dispatch(self, func, types, args, {**kept, **(kwargs or {})})


FakeTensorMode.dispatch = dispatch  # type: ignore[method-assign]
