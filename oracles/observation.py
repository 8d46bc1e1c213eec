"""What paths hand to oracles: plain data about each run."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from shapefuzz.oracles.failure import Failure
from shapefuzz.oracles.properties import ARGS, OUT, TENSOR_PROPERTIES, Address, Query
from shapefuzz.oracles.readers.tensors import inner_tensors, structure
from shapefuzz.oracles.tolerance.elements import Mismatch
from shapefuzz.oracles.variant import Variant
from shapefuzz.strategies.case.runtime.state import module_state, python_state
from shapefuzz.strategies.model import Arguments, Case, Input


class Unknown:
    """Stands for a symbolic value that nothing in the real run pins down."""


@dataclass
class Outcome:
    """One run. For each tensor and number among its arguments and results, the value of each property.

    The property `storage` is the first address with the same storage. `data` is kept for real tensors only.
    `structure` says of each result whether it is a tensor, a number or a sequence of those.
    """

    failure: Failure | None = None
    properties: dict[Address, dict[str, Any]] = field(default_factory=dict)
    data: dict[Address, torch.Tensor] = field(default_factory=dict)
    mutated: list[bool] = field(default_factory=list)
    structure: dict[str, Any] = field(default_factory=dict)


@dataclass
class Sample:
    """Eager and a variant at one input.

    The stage is `trace` (what the trace says of this input), `replay` (its graph ran), or `call` (a compiled
    function ran, after the `earlier` calls). `mismatches` has the tensors whose values differ.
    """

    stage: str
    call: Arguments
    real: Outcome
    got: Outcome
    earlier: tuple[Arguments, ...] = ()
    backward: bool = False
    mismatches: dict[Address, Mismatch] = field(default_factory=dict)

    @property
    def compares_nothing(self) -> bool:
        """Whether values differ, none is known to be wrong, and a tensor has no element with one right value."""
        found = self.mismatches.values()
        return any(not mismatch.compared for mismatch in found) and not any(mismatch.wrong for mismatch in found)

    @property
    def tests_guards(self) -> bool:
        """Whether it follows calls from which it differs in more than the data of its tensors."""

        def without_data(call: Arguments) -> Arguments:
            return tuple(replace(spec, values=()) if isinstance(spec, Input) else spec for spec in call)

        return bool(self.earlier) and without_data(self.call) != without_data(self.earlier[0])


@dataclass(frozen=True)
class Answer:
    """The value of a property after a trace or a call."""

    property_name: str
    query: Query | Address
    value: Any
    subject: Address | None = None


@dataclass(frozen=True)
class Unanswered:
    """torch raised while a property was read. `oracle` reports that, unless the error is of another's kind."""

    oracle: str
    query: Query
    failure: Failure


@dataclass
class Observation:
    """One variant on one case. `control` is the same run with the cache off, or with plain tensors."""

    case: Case
    variant: Variant
    samples: list[Sample] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    unanswered: list[Unanswered] = field(default_factory=list)
    inconclusive: str | None = None
    control: Observation | None = None
    admits: Callable[[Case, Arguments], bool] = lambda case, call: True  # The inputs that the user allows.
    probes: int = 0
    symbolic_steps: frozenset[str] = frozenset()
    has_unbacked: bool = False
    guards: list[str] = field(default_factory=list)

    def read(self, property_name: str) -> list[Answer]:
        return [answer for answer in self.answers if answer.property_name == property_name]


def addressed(address: Address, value: Any) -> Iterator[tuple[Address, Any]]:
    """Every tensor and number inside `value`, with the inner tensors of subclasses and the buffers of modules."""
    if isinstance(value, dict | tuple | list | deque):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from addressed(address.item(key), item)
    elif isinstance(value, torch.Tensor):
        yield address, value
        for name, inner in inner_tensors(value).items():
            # A jagged tensor's cached lengths come and go.
            if not name.endswith("_seqlen_tensor"):
                yield from addressed(address._replace(inner=(*address.inner, name)), inner)
    elif isinstance(value, torch.nn.Module):
        held = module_state(value).items()
        yield from ((address._replace(inner=(name,)), item) for name, item in held if torch.is_tensor(item))
    elif isinstance(value, int | float | torch.SymInt | torch.SymFloat | torch.SymBool):
        yield address, value


def outcome_of(args: list[Any], out: dict[str, Any], keep_data: bool) -> Outcome:
    outcome = Outcome(structure={name: structure(value) for name, value in out.items()})
    for position, arg in enumerate(args):
        if (state := python_state(arg)) is not None:
            outcome.properties[ARGS.item(position)] = {"state": state}
    storages: dict[int, Address] = {}
    for address, value in (*addressed(ARGS, args), *addressed(OUT, out)):
        if not isinstance(value, torch.Tensor):
            outcome.properties[address] = {"value": value}
            continue
        found = outcome.properties[address] = {name: row.read(value) for name, row in TENSOR_PROPERTIES.items()}
        if value.is_nested:
            # The ragged size is a token that differs from one tensor to the next.
            ragged = value._ragged_idx  # type: ignore[attr-defined]
            found.update(size=(*found["size"][:ragged], "ragged", *found["size"][ragged + 1 :]), stride=Unknown)
        fake = found["type"] == "FakeTensor"
        if found["type"] == "Parameter" or (fake and not keep_data):
            found["type"] = "Tensor"
        if not inner_tensors(value):
            found["storage"] = storages.setdefault(value.untyped_storage()._cdata, address)
            if keep_data and not value.is_meta and type(value).__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
                outcome.data[address] = value.detach().as_subclass(torch.Tensor)
    return outcome
