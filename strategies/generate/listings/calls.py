"""A call on real tensors, as source text and plain data."""

import ast
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from shapefuzz.strategies.case.grammar import read_step
from shapefuzz.strategies.case.syntax import parse, rewrite
from shapefuzz.strategies.generate.builder import dtype_name
from shapefuzz.strategies.generate.listings.forms import FORMS, MIXED, OUT, written_as
from shapefuzz.strategies.generate.listings.listing import Operand, Sample
from shapefuzz.strategies.model import DTYPES

_MOST_TENSORS, _MOST_ELEMENTS, _MOST_VALUES = 8, 10_000, 128
_WIDER = {"float32": torch.float64, "int64": torch.int32}


@dataclass(frozen=True)
class Named:
    """An argument that is an operand or an earlier result."""

    name: str

    def __repr__(self) -> str:
        return self.name


def source_of(value: Any, tensors: list[torch.Tensor]) -> str:
    """Tensors become `t0`, `t1`, ... Raises ValueError for what a case cannot hold."""
    if isinstance(value, torch.Tensor):
        is_dense = value.layout == torch.strided and value.is_cpu and not value.is_nested
        if not is_dense or dtype_name(value) not in DTYPES or value.numel() > _MOST_ELEMENTS:
            raise ValueError(value.shape)
        tensors.append(value.detach())
        return f"t{len(tensors) - 1}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(source_of(item, tensors) for item in value)}]"
    if isinstance(value, slice):
        return ":".join("" if part is None else repr(part) for part in (value.start, value.stop, value.step))
    if isinstance(value, float) and math.isinf(value):
        return "1e309" if value > 0 else "-1e309"
    return "..." if value is ... else repr(float(f"{value:.6g}") if isinstance(value, float) else value)


def arguments_of(args: Iterable[Any], kwargs: dict[str, Any], tensors: list[torch.Tensor]) -> list[str]:
    ignored = ("device", "requires_grad", "layout", "pin_memory")
    positional = [source_of(value, tensors) for value in args]
    return positional + [f"{key}={source_of(value, tensors)}" for key, value in kwargs.items() if key not in ignored]


def described(tensor: torch.Tensor) -> Operand:
    values = tensor.real.flatten()[:_MOST_VALUES].double().nan_to_num(0, 9, -9).clamp(-1e6, 1e6).tolist()
    exact = [round(value, 2) if tensor.is_floating_point() else int(value) for value in values]
    return Operand(list(tensor.shape), dtype_name(tensor), exact or [0])


def with_dtype(code: str, old: str, new: str) -> str:
    def changed(node: ast.expr) -> ast.expr | None:
        return parse(f"torch.{new}") if isinstance(node, ast.Attribute) and node.attr == old else None

    return rewrite(code, changed)


@dataclass(frozen=True)
class Call:
    """As a Sample, with real tensors."""

    code: str
    tensors: list[torch.Tensor]
    earlier: tuple[str, ...] = ()
    also_returns: tuple[str, ...] = ()

    def run(self) -> Any:
        scope = {f"t{position}": tensor.clone() for position, tensor in enumerate(self.tensors)}
        for position, code in enumerate((*self.earlier, self.code)):
            scope[f"v{position}"] = eval(code, {"torch": torch, "F": torch.nn.functional}, scope)
        return scope[f"v{len(self.earlier)}"]

    def sample(self) -> Sample | None:
        """None if a case may not hold it."""
        defined, steps = {f"t{position}" for position in range(len(self.tensors))}, []
        with suppress(ValueError):
            for position, code in enumerate((*self.earlier, self.code)):
                steps.append(read_step(f"v{position} = {code}", defined).code)
                defined.add(f"v{position}")
            if len(self.tensors) <= _MOST_TENSORS:
                return Sample(steps[-1], tuple(map(described, self.tensors)), "", steps[:-1], self.also_returns)
        return None

    @property
    def is_taken(self) -> bool:
        try:
            self.run()
        except Exception:  # Eager may refuse for any reason.
            return False
        return True

    def data(self, base: str) -> list[int]:
        return [position for position, tensor in enumerate(self.tensors) if dtype_name(tensor) == base]

    def cast(self, base: str, dtype: str) -> "Call":
        tensors = [t.to(getattr(torch, dtype)) if dtype_name(t) == base else t for t in self.tensors]
        *earlier, code = (with_dtype(code, base, dtype) for code in (*self.earlier, self.code))
        return Call(code, tensors, tuple(earlier), self.also_returns)

    def forms(self, base: str) -> Iterator[str]:
        """Those in which eager takes it too."""
        data = self.data(base)
        for form in FORMS:
            outs = [t.detach() for t in tree_leaves(self.run()) if torch.is_tensor(t)] if form == OUT else []
            out_names = [f"t{len(self.tensors) + position}" for position in range(len(outs))]
            code = written_as(form, self.code, [f"t{position}" for position in data], out_names)
            if code and (other := Call(code, [*self.tensors, *outs])).is_taken and other.sample():
                yield form
        mixed = [t.to(_WIDER[base]) if at in data[1:] and base in _WIDER else t for at, t in enumerate(self.tensors)]
        if len(data) > 1 and Call(self.code, mixed).is_taken:
            yield from (MIXED + dtype for dtype in DTYPES)
