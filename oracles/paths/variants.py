"""The table of variants, and calling one with what it asks for."""

import inspect
from collections.abc import Callable
from typing import Any

from shapefuzz.oracles.paths import compiled, traced
from shapefuzz.strategies.case.source import build_inputs, build_program, dims_of
from shapefuzz.strategies.model import Arguments, Case

# What a variant that uses the dispatch cache must agree with: the same run with the cache off.
CACHE_OFF = {
    "cached.static": "fake.static",
    "cached.twin": "fake.static",
    "cached.cold": "fake.symbolic",
    "cached.warm": "fake.symbolic",
    "cached.cuda": "fake.cuda",
    "export.nonstrict": "export.no_cache",
}
WITHOUT_REAL_RUN = ("fake.cuda", "cached.cuda")


def function_of(variant: str) -> Callable[..., Any]:
    name = variant.replace(".", "_")
    function: Callable[..., Any] = getattr(traced, name, None) or getattr(compiled, name)
    return function


def parameters_of(variant: str) -> list[str]:
    parameters = inspect.signature(function_of(variant)).parameters.values()
    return [parameter.name for parameter in parameters if parameter.default is parameter.empty]


def is_symbolic(variant: str) -> bool:
    return "dims" in parameters_of(variant)


def start(variant: str, case: Case, program: traced.Program, call: Arguments, backend: Any = None) -> Callable[[], Any]:
    """The variant with its arguments built, ready to run."""
    makers: dict[str, Callable[[], Any]] = {
        "program": lambda: program,
        "args": lambda: build_inputs(call),
        "dims": lambda: dims_of(call),
        "backend": lambda: backend,
        "twin": lambda: build_program(case.twin or case),
        "twin_args": lambda: build_inputs((case.twin or case).inputs),
    }
    arguments = [makers[name]() for name in parameters_of(variant)]
    return lambda: function_of(variant)(*arguments)
