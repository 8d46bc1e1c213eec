"""Listings from torch's OpInfo, foreach and ModuleInfo databases."""

import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy
import torch
from torch.testing._internal import common_methods_invocations as databases
from torch.testing._internal.common_modules import module_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo

from shapefuzz.strategies.case.grammar import ATTRIBUTES, read_step
from shapefuzz.strategies.case.syntax import op_name
from shapefuzz.strategies.generate.listings.calls import Call, arguments_of, described, source_of
from shapefuzz.strategies.generate.listings.listing import (
    ERROR,
    FOREACH,
    MODULE,
    OPINFO,
    REFERENCE,
    SAMPLE,
    Listing,
    Sample,
)
from shapefuzz.strategies.input_kinds.module import checked_constructor

_SAMPLES_READ, _SAMPLES_KEPT, _OTHERS_KEPT, _TRIED_FOR_FORMS = 80, 12, 8, 4
_FOREACH_KINDS = ("unary", "binary", "pointwise", "reduce", "other")


def _seed() -> None:
    """Samples draw from all three, and a seed has to give the same cases on every machine."""
    torch.default_generator.manual_seed(0)
    random.seed(0)
    numpy.random.seed(0)


def _code(name: str, sample: Any, tensors: list[torch.Tensor]) -> str:
    if name == "__getitem__":
        subject, index = source_of(sample.input, tensors), sample.args[0]
        parts = (source_of(part, tensors) for part in (index if isinstance(index, tuple) else [index]))
        return f"{subject}[{', '.join(parts)}]"
    first, *rest = arguments_of((sample.input, *sample.args), sample.kwargs, tensors)
    if name in ATTRIBUTES:
        return f"{first}.{name}"
    if name.endswith(("polygamma", "functional.embedding", "einsum")) or name == "where":
        first, rest[0] = rest[0], first
    if "." not in name and not callable(getattr(torch, name, None)):
        if hasattr(torch.Tensor, name) or hasattr(torch.Tensor, name := f"{name}_"):
            return f"{first}.{name}({', '.join(rest)})"
        name = f"ops.aten.{name[:-1]}"
    return f"torch.{name.removeprefix('torch.')}({', '.join([first, *rest])})".replace("torch.nn.functional.", "F.")


def _calls(name: str, read: Callable[[], Iterable[Any]]) -> Iterator[Call]:
    inputs: list[Any] = []
    with suppress(Exception):  # Some need a GPU or SciPy.
        inputs.extend(islice(read(), _SAMPLES_READ))
    random.Random(0).shuffle(inputs)
    for given in inputs:
        tensors: list[torch.Tensor] = []
        with suppress(ValueError, IndexError):
            yield Call(_code(name, given, tensors), tensors)


def _usable(calls: Iterable[Call], count: int, taken: bool = True) -> list[Call]:
    """Calls that differ in their text come first."""
    calls = list(calls)
    codes = [call.code for call in calls]
    ordered = (calls[at] for at in sorted(range(len(calls)), key=lambda at: codes[:at].count(codes[at])))
    return list(islice((call for call in ordered if call.sample() and call.is_taken == taken), count))


def _dtype_names(dtypes: Iterable[torch.dtype]) -> list[str]:
    return sorted(str(dtype).removeprefix("torch.") for dtype in dtypes)


def _listing(info: Any, group: str) -> tuple[Listing, list[Call]]:
    _seed()
    dtypes = _dtype_names(info.supported_dtypes("cpu"))
    base = next((name for name in ("float32", "int64", "complex64") if name in dtypes), "float32")
    options = {"num_input_tensors": [2]} if group == FOREACH else {}
    dtype, name = getattr(torch, base), info.name

    # The methods around these functions look at the whole stack for each sample, which takes minutes in all.
    plain = _calls(name, lambda: info.sample_inputs_func(info, "cpu", dtype, False, **options))
    calls = {SAMPLE: _usable(plain, _SAMPLES_KEPT)}
    if not calls[SAMPLE]:
        return Listing(info.full_name, name, group, base, dtypes), []
    # The reference inputs of elementwise ops are edge values, sizes and layouts, which cells give every op.
    if info.reference_inputs_func and not isinstance(info, UnaryUfuncInfo | BinaryUfuncInfo):
        seen = [(call.code, [tensor.shape for tensor in call.tensors]) for call in calls[SAMPLE]]
        further = _calls(name, lambda: info.reference_inputs_func(info, "cpu", dtype, False))
        unseen = (call for call in further if (call.code, [tensor.shape for tensor in call.tensors]) not in seen)
        calls[REFERENCE] = _usable(unseen, _OTHERS_KEPT)
    if info.error_inputs_func:
        refused = _calls(name, lambda: (error.sample_input for error in info.error_inputs_func(info, "cpu")))
        calls[ERROR] = _usable(refused, _OTHERS_KEPT, taken=False)
    largest = sorted(calls[SAMPLE], key=lambda call: -len(call.tensors))[:_TRIED_FOR_FORMS]
    forms = list(dict.fromkeys(form for call in largest for form in call.forms(base)))
    samples = {kind: list(filter(None, (call.sample() for call in found))) for kind, found in calls.items()}
    backward = _dtype_names(info.supported_backward_dtypes("cpu"))
    op = op_name(calls[SAMPLE][0].code)
    return Listing(info.full_name, op, group, base, dtypes, backward, forms, samples), calls[SAMPLE]


def op_listings() -> Iterator[tuple[Listing, list[Call]]]:
    """Each with its sample calls."""
    yield from (_listing(info, OPINFO) for info in databases.op_db if info.supported_dtypes("cpu"))
    for kind in _FOREACH_KINDS:
        yield from (_listing(info, FOREACH) for info in getattr(databases, f"foreach_{kind}_op_db"))


def _module_sample(name: str, given: Any) -> Sample | None:
    def arguments(part: Any, tensors: list[torch.Tensor]) -> str:
        keywords = {key: value for key, value in part.kwargs.items() if key != "dtype"}
        return ", ".join(arguments_of(part.args, keywords, tensors))

    tensors: list[torch.Tensor] = []
    with suppress(ValueError):
        constructor = checked_constructor(f"{name}({arguments(given.constructor_input, [])})")
        code = f"m0({arguments(given.forward_input, tensors)})"
        code = read_step(f"v0 = {code}", {"m0", *(f"t{position}" for position in range(len(tensors)))}).code
        return Sample(code, tuple(map(described, tensors)), constructor) if len(tensors) <= 8 else None
    return None


def module_listings() -> Iterator[Listing]:
    for info in module_db:
        name = info.module_cls.__name__
        # Dynamo declares that it does not trace the first, and the other trusts its caller with lengths.
        if info.name != f"nn.{name}" or issubclass(info.module_cls, torch.nn.RNNBase | torch.nn.CTCLoss):
            continue
        _seed()
        inputs = list(info.module_inputs_func(info, "cpu", torch.float32, requires_grad=False, training=False))
        random.Random(0).shuffle(inputs)
        if samples := list(islice(filter(None, (_module_sample(name, given) for given in inputs)), _SAMPLES_KEPT)):
            yield Listing(info.name, info.name, MODULE, samples={SAMPLE: samples})
