"""Listings for the ATen overloads that no sample of OpInfo calls. Their operands come from real calls."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import torch
from torch._inductor.lowering import lowerings
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from shapefuzz.strategies.case.allowed import is_allowed
from shapefuzz.strategies.generate.listings.calls import Call, arguments_of
from shapefuzz.strategies.generate.listings.listing import ATEN, SAMPLE, Listing
from shapefuzz.strategies.model import DTYPES

_CALLS_WATCHED, _OPERANDS_KEPT, _SAMPLES_KEPT = 6, 12, 4
_BASES = ("float32", "int64")
Operands = tuple[tuple[Any, ...], dict[str, Any]]


def _family(overload: Any) -> str:
    """Ops that take the same operands, such as `fill`, `fill_` and `fill.Tensor`."""
    return str(overload._opname).removesuffix("_").removesuffix("_copy").removesuffix("_functional")


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.called: set[Any] = set()
        self.latest: set[str] = set()
        self.operands: dict[str, list[Operands]] = defaultdict(list)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kept = self.operands[_family(func)]
        if func not in self.called or len(kept) < _OPERANDS_KEPT:
            kept.append((args, kwargs or {}))
        self.called.add(func)
        self.latest.add(func._opname)
        return func(*args, **(kwargs or {}))


def _watch(call: Call, forward: _Recorder, backward: _Recorder) -> None:
    """Not every operand may need a gradient: the running statistics of a norm are refused then."""
    for count in (len(call.tensors), 1, 0):
        operands = enumerate(call.tensors)
        scope = {f"t{at}": t.clone().requires_grad_(at < count and t.is_floating_point()) for at, t in operands}
        with suppress(Exception):
            with forward:
                out = eval(call.code, {"torch": torch, "F": torch.nn.functional}, scope)
            results = [leaf for leaf in tree_leaves(out) if torch.is_tensor(leaf) and leaf.requires_grad]
            tangents = [torch.randn_like(result) for result in results]
            with backward:
                torch.autograd.backward(results, tangents)
            return


def _with_numbers(args: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    """Sister overloads take a number for a tensor, or the reverse."""
    yield args
    for position, value in enumerate(args):
        others = [2] if torch.is_tensor(value) else [torch.tensor(value)] if type(value) in (int, float) else []
        yield from ((*args[:position], other, *args[position + 1 :]) for other in others)


def _calls(overload: Any, pool: Iterable[Operands]) -> Iterator[Call]:
    for recorded, kwargs in pool:
        for args in _with_numbers(recorded):
            tensors: list[torch.Tensor] = []
            with suppress(ValueError):
                call = Call(f"torch.ops.{overload}({', '.join(arguments_of(args, kwargs, tensors))})", tensors)
                if tensors and call.is_taken and call.sample():
                    yield call
                    break


def _traced_overloads() -> set[Any]:
    """Those with a meta function, a decomposition or a lowering."""
    tables: tuple[Any, ...] = (*torch._decomp.global_decomposition_table.values(), lowerings)
    return {op for table in tables for op in table if isinstance(op, torch._ops.OpOverload) and op.namespace == "aten"}


def with_aten_listings(sampled: Iterable[tuple[Listing, list[Call]]]) -> Iterator[Listing]:
    """The listings with the ops that they call, and then those of overloads.

    An overload that writes to an operand is reached as a form of its op.
    """
    forward, backward = _Recorder(), _Recorder()
    for listing, calls in sampled:
        forward.latest = backward.latest = set()
        for call in calls[:_CALLS_WATCHED]:
            _watch(call, forward, backward)
        yield replace(listing, calls=sorted(forward.latest))
    for overload in sorted(_traced_overloads() - forward.called, key=str):
        if overload._schema.is_mutable or not is_allowed(f"torch.ops.{overload}"):
            continue
        pool = [*forward.operands[_family(overload)], *backward.operands[_family(overload)]]
        found = list(islice(_calls(overload, pool), _SAMPLES_KEPT))
        if base := next((base for base in _BASES for call in found if call.data(base)), None):
            found = [call for call in found if call.data(base)]
            dtypes = [dtype for dtype in DTYPES if any(call.cast(base, dtype).is_taken for call in found)]
            samples, op = {SAMPLE: list(filter(None, (call.sample() for call in found)))}, overload._opname
            yield Listing(str(overload), op, ATEN, base, dtypes, samples=samples, calls=[op])
