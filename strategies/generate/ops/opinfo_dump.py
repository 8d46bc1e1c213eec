"""Writes the samples of torch's OpInfo and ModuleInfo databases to a file, as source text and plain data.

Run it as a process of its own: importing them freezes `torch.backends` flags.
"""

import json
import math
import os
import random
import sys
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from random import Random
from threading import Thread
from typing import Any

import numpy
import torch

from shapefuzz.strategies.case.allowed import is_allowed
from shapefuzz.strategies.case.grammar import ATTRIBUTES, read_step
from shapefuzz.strategies.generate.builder import MAX_ELEMENTS, dtype_name
from shapefuzz.strategies.input_kinds.module import checked_constructor
from shapefuzz.strategies.model import DTYPES

SAMPLES_READ, SAMPLES_KEPT, MOST_VALUES = 60, 10, 128


def _source(value: Any, tensors: list[torch.Tensor]) -> str:
    """Tensors become `t0`, `t1`, ... Raises ValueError for what a case cannot hold."""
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided or dtype_name(value) not in DTYPES or value.numel() > MAX_ELEMENTS:
            raise ValueError(value.shape)
        tensors.append(value)
        return f"t{len(tensors) - 1}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(_source(item, tensors) for item in value)}]"
    if isinstance(value, float) and math.isinf(value):
        return "1e309" if value > 0 else "-1e309"
    return repr(round(value, 6) if isinstance(value, float) else value)


def _code(name: str, sample: Any, tensors: list[torch.Tensor]) -> str:
    first, *rest = (_source(value, tensors) for value in (sample.input, *sample.args))
    ignored = ("device", "requires_grad", "layout", "pin_memory")
    rest += [f"{key}={_source(value, tensors)}" for key, value in sample.kwargs.items() if key not in ignored]
    if name in ("T", "H", "mT", "mH"):
        return f"{first}.{name}"
    if name == "einsum":
        return f"torch.einsum({rest[0]}, {first})"
    if name.endswith(("polygamma", "functional.embedding")):
        first, rest[0] = rest[0], first
    if name == "where":
        return f"torch.where({rest[0]}, {first}, {rest[1]})"
    if "." not in name and not callable(getattr(torch, name, None)):
        return f"{first}.{name}({', '.join(rest)})"
    return f"torch.{name}({', '.join([first, *rest])})".replace("torch.nn.functional.", "F.")


def _described(tensor: torch.Tensor) -> dict[str, Any]:
    values = tensor.detach().real.flatten()[:MOST_VALUES].double().nan_to_num(0, 9, -9).clamp(-1e6, 1e6).tolist()
    exact = [round(value, 2) if tensor.is_floating_point() else int(value) for value in values]
    return {"sizes": list(tensor.shape), "dtype": dtype_name(tensor), "values": exact or [0]}


def _usable(name: str, sample: Any) -> dict[str, Any] | None:
    """The sample, if a case file may hold it, eager takes it, and it writes to its inputs only by its name."""
    tensors: list[torch.Tensor] = []
    try:
        code = _code(name, sample, tensors)
        scope = {f"t{position}": tensor.detach().clone() for position, tensor in enumerate(tensors)}
        eval(code, {"torch": torch, "F": torch.nn.functional}, scope)
        code = read_step(f"v0 = {code}", scope.keys()).code
    except Exception:
        return None
    return {"code": code, "tensors": [_described(tensor) for tensor in tensors]} if len(tensors) <= 8 else None


def _samples(info: Any) -> Iterator[dict[str, Any]]:
    supported = info.supported_dtypes("cpu")
    dtype = next((dtype for dtype in (torch.float32, torch.int64, torch.complex64) if dtype in supported), None)
    allowed = info.name in ATTRIBUTES or is_allowed(f"torch.{info.name}".replace("torch.nn.functional.", "F."))
    if dtype is None or not allowed:
        return
    try:
        samples = list(islice(info.sample_inputs("cpu", dtype, set_seed=False), SAMPLES_READ))
    except Exception:  # Some need a GPU or SciPy.
        return
    Random(0).shuffle(samples)
    yield from islice(filter(None, (_usable(info.name, sample) for sample in samples)), SAMPLES_KEPT)


def _arguments(given: Any, tensors: list[torch.Tensor]) -> str:
    keywords = {key: value for key, value in given.kwargs.items() if key not in ("device", "dtype")}
    positional = [_source(value, tensors) for value in given.args]
    return ", ".join([*positional, *(f"{key}={_source(value, tensors)}" for key, value in keywords.items())])


def _usable_module(name: str, sample: Any) -> dict[str, Any] | None:
    tensors: list[torch.Tensor] = []
    try:
        constructor = checked_constructor(f"{name}({_arguments(sample.constructor_input, [])})")
        code = f"m0({_arguments(sample.forward_input, tensors)})"
        code = read_step(f"v0 = {code}", {"m0", *(f"t{position}" for position in range(len(tensors)))}).code
    except ValueError:
        return None
    if len(tensors) > 8:
        return None
    return {"code": code, "tensors": [_described(tensor) for tensor in tensors], "module": constructor}


def _module_samples(info: Any) -> Iterator[dict[str, Any]]:
    # Dynamo declares that it does not trace the first, and the other trusts its caller with lengths.
    if info.name != f"nn.{info.module_cls.__name__}" or issubclass(
        info.module_cls, torch.nn.RNNBase | torch.nn.CTCLoss
    ):
        return
    samples = list(info.module_inputs_func(info, "cpu", torch.float32, requires_grad=False, training=False))
    Random(0).shuffle(samples)
    yield from islice(filter(None, (_usable_module(info.module_cls.__name__, s) for s in samples)), SAMPLES_KEPT)


def dump() -> dict[str, list[dict[str, Any]]]:
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.testing._internal.common_modules import module_db

    found: dict[str, list[dict[str, Any]]] = {}
    infos: list[Any] = [*op_db, *module_db]
    for info in infos:
        # Samples draw from all three, and a seed has to give the same cases on every machine.
        torch.default_generator.manual_seed(0)
        random.seed(0)
        numpy.random.seed(0)
        for sample in _module_samples(info) if hasattr(info, "module_cls") else _samples(info):
            found.setdefault(info.name, []).append(sample)
    return found


if __name__ == "__main__":
    # Standard input is a pipe that only the parent holds, so it ends when the parent does.
    Thread(target=lambda: os.read(0, 1) or os._exit(1), daemon=True).start()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    target = Path(sys.argv[1])
    partial = target.with_suffix(f".{os.getpid()}")
    partial.write_text(json.dumps(dump()), encoding="utf-8")
    partial.replace(target)
