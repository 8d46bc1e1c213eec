"""Properties of a run, and queries for them. A query is evaluated in a run, and printed in a reproducer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from shapefuzz.strategies.model import Arguments


class PropertyName(StrEnum):
    """What differs, in the words that stores hold. A plugin's oracle adds a name of its own, so any str is legal."""

    DTYPE = "dtype"
    SIZE = "size"
    STRIDE = "stride"
    STORAGE_OFFSET = "storage_offset"
    STORAGE = "storage"
    VALUE = "value"
    GRAPH_BREAK = "graph break"
    PINNED = "pinned"
    COMPILATIONS = "compilations"
    GUARDS_EXPRESSION = "guards expression"
    GUARD_LOCATION = "guard location"
    EXPRESSIONS = "expressions"
    SIZE_EXPRESSION = "size expression"
    INPUT_NODES = "input nodes"
    FOREIGN_NODES = "foreign nodes"
    RANGE = "range"
    SIZE_RANGE = "size range"
    MUTATED = "mutated"
    HANG = "hang"
    SEGFAULT = "segfault"
    ABORT = "abort"


class Address(NamedTuple):
    """A place in a run, such as `out['v1'][0].a`: a variable, keys into it, and inner tensors of a subclass.

    `unwrap` names a user's function that turns the subclass there into a plain tensor.
    """

    variable: str
    keys: tuple[int | str, ...] = ()
    inner: tuple[str, ...] = ()
    unwrap: str = ""

    def item(self, key: int | str) -> Address:
        return Address(self.variable, (*self.keys, key))

    @property
    def step(self) -> str | None:
        """The key in the program's result: the name of a step, or `gradients`."""
        return str(self.keys[0]) if self.variable == "out" else None

    def __str__(self) -> str:
        text = ".".join([self.variable + "".join(f"[{key!r}]" for key in self.keys), *self.inner])
        return f"{self.unwrap}({text})" if self.unwrap else text


ARGS, OUT, TRACE = Address("args"), Address("out"), Address("trace")
GRADIENTS = "gradients"


@dataclass(frozen=True)
class Inputs:
    """Fresh real arguments for this call."""

    call: Arguments


@dataclass(frozen=True)
class Property:
    """`read` takes it from a run. A reproducer copies that function, or else prints `template` with the arguments.

    If `read` raises inside torch, that is a finding of `oracle`.
    """

    name: str
    read: Callable[..., Any]
    template: str = ""
    oracle: str = "sources"

    def of(self, *arguments: object, subject: Address | None = None) -> Query:
        template = self.template or f"{self.read.__name__}({', '.join('{}' for _ in arguments)})"
        return Query(template, arguments, subject)


@dataclass(frozen=True)
class Query:
    """A property of particular `arguments`: addresses, inputs or literals. `subject` is the value that it is about."""

    template: str
    arguments: tuple[object, ...]
    subject: Address | None = None


def argument_value(argument: object, run: Mapping[str, Any], build: Callable[[Arguments], list[Any]]) -> Any:
    if isinstance(argument, Address):
        return reduce(getattr, argument.inner, reduce(getitem, argument.keys, run[argument.variable]))
    return build(argument.call) if isinstance(argument, Inputs) else argument


def source_of(term: object, name_inputs: Callable[[Arguments], str]) -> str:
    """The Python source of a query or of one of its arguments."""
    if isinstance(term, Query):
        return term.template.format(*(source_of(argument, name_inputs) for argument in term.arguments))
    if isinstance(term, Inputs):
        return name_inputs(term.call)
    return str(term) if isinstance(term, Address) else repr(term)


# Read off every tensor in every run. Plugins add to them.
TENSOR_PROPERTIES = {
    row.name: row
    for row in (
        Property("type", lambda t: type(t).__name__, "type({}).__name__"),
        Property("dtype", lambda t: t.dtype, "{}.dtype"),
        Property("size", lambda t: tuple(t.size()), "tuple({}.size())"),
        Property("stride", lambda t: t.stride(), "{}.stride()"),
        Property("storage_offset", lambda t: t.storage_offset(), "{}.storage_offset()"),
        Property("device", lambda t: t.device.type, "{}.device.type"),
        Property("requires_grad", lambda t: t.requires_grad, "{}.requires_grad"),
        Property("is_conj", lambda t: t.is_conj(), "{}.is_conj()"),
        Property("is_neg", lambda t: t.is_neg(), "{}.is_neg()"),
    )
}
METADATA = tuple(TENSOR_PROPERTIES)
SHAPE = ("dtype", "size")
