"""What paths hand to oracles: plain data, and for each fact the expression that reads it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch

from shapefuzz.oracles.failure import Failure
from shapefuzz.oracles.readers import inner_tensors
from shapefuzz.strategies.case.source import EXTERNALS
from shapefuzz.strategies.model import Arguments, Case

TENSOR_FACTS = {
    "type": "type({}).__name__",
    "dtype": "{}.dtype",
    "size": "tuple({}.size())",
    "stride": "{}.stride()",
    "storage_offset": "{}.storage_offset()",
    "device": "{}.device.type",
    "requires_grad": "{}.requires_grad",
    "is_conj": "{}.is_conj()",
    "is_neg": "{}.is_neg()",
}
# What plugins' oracles read off each tensor, in the same form.
PLUGIN_FACTS: dict[str, str] = {}


@cache
def _reader(facts: tuple[tuple[str, str], ...]) -> Callable[[torch.Tensor], dict[str, Any]]:
    rows = ", ".join(f"{aspect!r}: {reading.format('t')}" for aspect, reading in facts)
    return eval(f"lambda t: {{{rows}}}", dict(EXTERNALS))  # type: ignore[no-any-return]


class Unknown:
    """Stands for a symbolic value that nothing in the real run pins down."""


@dataclass
class Outcome:
    """One run. Keys are addresses: expressions over `args` and `out`, such as `out['v1'][0]`.

    `storage` is the first address with the same storage. `data` is kept for real tensors only.
    """

    failure: Failure | None = None
    facts: dict[str, dict[str, Any]] = field(default_factory=dict)
    data: dict[str, torch.Tensor] = field(default_factory=dict)
    mutated: list[bool] = field(default_factory=list)


@dataclass
class Sample:
    """Eager and a variant at one input.

    The stage is `trace` (what the trace says of this input), `replay` (its graph ran), or `call` (a compiled
    function ran, after the `earlier` calls). Where values differ, `precise` is eager in float64,
    `unsteady` holds the addresses at which eager does not even agree with itself, and `play` says how far
    rounding in an earlier op can move each element.
    """

    stage: str
    call: Arguments
    real: Outcome
    got: Outcome
    earlier: tuple[Arguments, ...] = ()
    backward: bool = False
    precise: Outcome | None = None
    unsteady: frozenset[str] = frozenset()
    play: dict[str, torch.Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Reading:
    """The value of `expression` after a trace or a call. `subject` is the address that it is about."""

    aspect: str
    expression: str
    value: Any
    subject: str = ""


@dataclass
class Observation:
    """One variant on one case. `control` is the same run with the cache off, or with plain tensors."""

    case: Case
    variant: str
    samples: list[Sample] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    inconclusive: str | None = None
    control: Observation | None = None
    probes: int = 0
    symbolic_steps: frozenset[str] = frozenset()
    has_unbacked: bool = False
    guards: list[str] = field(default_factory=list)
    behaviours: set[str] = field(default_factory=set)

    def read(self, aspect: str) -> list[Reading]:
        return [reading for reading in self.readings if reading.aspect == aspect]


def addressed(address: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Every tensor and number inside `value`, inner tensors of subclasses included."""
    if isinstance(value, dict | tuple | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from addressed(f"{address}[{key!r}]", item)
    elif isinstance(value, torch.Tensor):
        yield address, value
        for name, inner in inner_tensors(value).items():
            # A jagged tensor's cached lengths come and go.
            if not name.endswith("_seqlen_tensor"):
                yield from addressed(f"{address}.{name}", inner)
    elif isinstance(value, int | float | torch.SymInt | torch.SymFloat | torch.SymBool):
        yield address, value


def name_at(address: str) -> str | None:
    return address.split("'")[1] if "out[" in address else None


def outcome_of(args: list[Any], out: dict[str, Any], keep_data: bool) -> Outcome:
    outcome = Outcome()
    read_facts = _reader((*TENSOR_FACTS.items(), *PLUGIN_FACTS.items()))
    storages: dict[int, str] = {}
    for address, value in (*addressed("args", args), *addressed("out", out)):
        if not isinstance(value, torch.Tensor):
            outcome.facts[address] = {"value": value}
            continue
        facts = outcome.facts[address] = read_facts(value)
        if value.is_nested:
            # The ragged size is a token that differs from one tensor to the next.
            ragged = value._ragged_idx  # type: ignore[attr-defined]
            facts.update(size=(*facts["size"][:ragged], "ragged", *facts["size"][ragged + 1 :]), stride=Unknown)
        fake = facts["type"] == "FakeTensor"
        if facts["type"] == "Parameter" or (fake and not keep_data):
            facts["type"] = "Tensor"
        if not inner_tensors(value):
            facts["storage"] = storages.setdefault(value.untyped_storage()._cdata, address)
            if keep_data and type(value).__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
                outcome.data[address] = value.detach().as_subclass(torch.Tensor)
    return outcome
