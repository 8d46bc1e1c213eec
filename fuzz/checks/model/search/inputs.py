"""Calls like the user's example, at other sizes. Each is Python source, so a snippet shows just what ran."""

import copy
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch

from shapefuzz.checks.model.copying import copy_of, needs_care
from shapefuzz.checks.model.trees import PLAIN_VALUES, leaves, tensors
from shapefuzz.checks.usage import copied, require_call
from shapefuzz.strategies.errors import UsageError

Shape = tuple[int, ...]

# For each: the least rank that it applies to, and what is appended to the source of a tensor.
LAYOUTS = {
    "transposed": (2, ".mT.contiguous().mT"),
    "strided": (1, ".repeat_interleave(2, -1)[..., 1::2]"),
    "channels last": (3, ".movedim(1, -1).contiguous().movedim(-1, 1)"),
}
# The range to draw floats from, given the largest magnitude in the example.
_FLOAT_RANGES: dict[str, Callable[[float], tuple[float, float]]] = {
    "negative": lambda largest: (-largest, 0),
    "positive": lambda largest: (0, largest),
    "large": lambda largest: (-30 * largest, 30 * largest),
    "very large": lambda largest: (-1000 * largest, 1000 * largest),
}
LEFT_PADDED, WITH_NAN = "left-padded", "one NaN in the"
DATA = ("padded", LEFT_PADDED, "zeros", *_FLOAT_RANGES, "redrawn")
_EXAMPLE_KEYS = {"args", "kwargs"}


@dataclass(frozen=True)
class Call:
    """`shapes` has one entry for each Leaf. With `shared`, tensors of one shape and dtype are one tensor.

    `integer` is put into every other element of integer tensors. `example` says which of the user's calls it is like.
    With `again`, it gets the very arguments of the call before it, as that has left them. With `apart`, a
    tensor that the example passes twice has other data the second time.
    """

    shapes: tuple[Shape, ...]
    layout: str = ""
    data: str = ""
    shared: bool = False
    integer: int | None = None
    example: int = 0
    again: bool = False
    apart: bool = False


# Calls that are made one after the other, from the model's first state. The last one is compared.
Trial = tuple[Call, ...]


def _literal(number: Any) -> str:
    return repr(number) if math.isfinite(number) else f"float('{number}')"


@dataclass
class Leaf:
    """A tensor or an int among the arguments. An int counts as having one dim, whose size is its value."""

    address: str
    name: str
    value: Any

    @property
    def is_int(self) -> bool:
        return isinstance(self.value, int)

    @cached_property
    def shape(self) -> Shape:
        """Empty where we cannot make the tensor at another size."""
        if self.is_int:
            return (self.value,)
        is_dense = self.value.layout == torch.strided and not (self.value.is_nested or self.value.is_quantized)
        return tuple(self.value.shape) if is_dense and self.value.numel() else ()

    @property
    def is_plain(self) -> bool:
        return bool(self.shape) and type(self.value) in (torch.Tensor, torch.nn.Parameter)

    @cached_property
    def mask_values(self) -> tuple[Any, Any] | None:
        """For a mask, the value that most of it has, and the other one."""
        if not self.is_plain or self.value.is_complex():
            return None
        tensor = self.value.detach()
        low, high = tensor.min().item(), tensor.max().item()
        if not bool(((tensor == low) | (tensor == high)).all()):
            return None
        if {low, high} <= {0, 1} and (not tensor.is_floating_point() or "mask" in self.name):
            low, high = 0, 1
        elif not (high == 0 and low <= -1e4):
            return None
        return (high, low) if 2 * int((tensor == high).sum()) >= tensor.numel() else (low, high)

    @cached_property
    def _triangle(self) -> tuple[Any, Any] | None:
        """For a causal mask, the values above and below its diagonal."""
        if self.mask_values and len(self.shape) > 1 and min(self.shape[-2:]) > 1:
            rows, columns = self.shape[-2:]
            for upper, lower in (self.mask_values, self.mask_values[::-1]):
                above = torch.ones(rows, columns, dtype=torch.bool).triu(1 + columns - rows)
                if bool(((self.value == upper) == above).all()):
                    return upper, lower
        return None

    @cached_property
    def _counts_up(self) -> bool:
        """As position ids do."""
        is_index = self.is_plain and self.value.dtype in (torch.int32, torch.int64) and self.shape[-1] > 1
        return is_index and bool((self.value - self.value.flatten()[0] == torch.arange(self.shape[-1])).all())

    @cached_property
    def _range(self) -> tuple[float, float]:
        tensor = self.value.detach()
        tensor = (tensor.real if tensor.is_complex() else tensor).nan_to_num(0, 0, 0)
        low, high = tensor.min().item(), tensor.max().item()
        if not (self.value.is_floating_point() or self.value.is_complex()):
            return low, high + 1
        low, high = float(f"{low:.3g}"), float(f"{high:.3g}")
        return (low, high) if low < high else (low - (abs(low) / 2 or 1), high + (abs(high) / 2 or 1))

    def _mask(self, shape: Shape, data: str) -> str:
        assert self.mask_values
        usual, other = self.mask_values
        if self._triangle:
            usual, other = self._triangle
            where = f"torch.ones({shape[-2:]}, dtype=torch.bool).triu({1 + shape[-1] - shape[-2]})"
        elif data == LEFT_PADDED:
            where = f"torch.arange({shape[-1]}) >= torch.randint({shape[-1] or 1}, {(*shape[:-1], 1)})"
        elif data == "padded" or bool((self.value == other).any()):
            where = f"torch.arange({shape[-1]}) < torch.randint(1, {(shape[-1] or 1) + 1}, {(*shape[:-1], 1)})"
        else:
            return f"torch.full({shape}, {_literal(usual)}, dtype={self.value.dtype})"
        other = bool(other) if self.value.dtype == torch.bool else other
        return f"torch.full({shape}, {_literal(usual)}, dtype={self.value.dtype}).where({where}, {_literal(other)})"

    def _plain(self, shape: Shape, data: str) -> str:
        dtype = self.value.dtype
        if self.mask_values:
            return self._mask(shape, data)
        if self._counts_up:
            start = int(self.value.flatten()[0])
            return f"torch.arange({start}, {start + shape[-1]}, dtype={dtype}).repeat({(*shape[:-1], 1)})"
        if data == "zeros":
            return f"torch.zeros({shape}, dtype={dtype})"
        low, high = self._range
        if data in _FLOAT_RANGES and dtype.is_floating_point:
            low, high = _FLOAT_RANGES[data](max(-low, high))
            low, high = max(low, torch.finfo(dtype).min / 4), min(high, torch.finfo(dtype).max / 4)
        drawn = f"torch.testing.make_tensor({shape}, dtype={dtype}, device='cpu', low={low}, high={high})"
        if data == WITH_NAN and dtype.is_floating_point:
            return f"{drawn}.where(torch.arange({math.prod(shape)}).view({shape}) != 0, torch.nan)"
        return drawn

    @property
    def holds_integers(self) -> bool:
        """Such as timesteps, lengths or token ids. A mask or a position has values that have to stay."""
        is_integer = not self.is_int and self.value.dtype in (torch.int32, torch.int64)
        is_plain = self.is_plain or (type(self.value) is torch.Tensor and not self.value.dim())
        return is_integer and is_plain and not (self.mask_values or self._counts_up)

    def source(self, shape: Shape, call: Call) -> str | None:
        """None where a copy of the example will do."""
        source = f"{self.address}.detach().clone()"
        if self.is_plain and (shape != self.shape or call.data):
            source = self._plain(shape, call.data)
        elif shape != self.shape:
            # Only its own class knows how to make one, so it is repeated and cut.
            source = f"{self.address}.detach()"
            for dim, (new, old) in enumerate(zip(shape, self.shape, strict=True)):
                if new != old:
                    source = f"torch.cat([{source}] * {math.ceil(new / old)}, {dim}).narrow({dim}, 0, {new}).clone()"
        elif not (call.layout and self.is_plain) and (call.integer is None or not self.holds_integers):
            return None
        if call.integer is not None and self.holds_integers:
            source += f".where(torch.arange({math.prod(shape)}).view({shape}) % 2 == 1, {call.integer})"
        if call.layout and self.is_plain and len(shape) >= LAYOUTS[call.layout][0]:
            source += LAYOUTS[call.layout][1]
        return f"{source}.requires_grad_()" if self.value.requires_grad else source


def _parameter_names(function: Any) -> list[str]:
    with suppress(TypeError, ValueError):  # Builtins have no signature.
        parameters = inspect.signature(function.forward if isinstance(function, torch.nn.Module) else function)
        return [p.name for p in parameters.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return []


class Inputs:
    """The user's arguments, which are only ever copied."""

    def __init__(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None, examples: Sequence[Any] = ()
    ) -> None:
        self.args, self.kwargs = tuple(args), dict(kwargs or {})
        self.leaves: list[Leaf] = []
        self.modules: dict[str, torch.nn.Module] = {}
        self.repeated: dict[str, Leaf] = {}  # By address, the arguments that are an earlier tensor once more.
        names = _parameter_names(function)
        for position, value in enumerate(self.args):
            self._add(f"args[{position}]", names[position] if position < len(names) else f"args[{position}]", value)
        for name, value in self.kwargs.items():
            self._add(f"kwargs[{name!r}]", name, value)
        self.example = Call(tuple(leaf.shape for leaf in self.leaves))
        copied((self.args, self.kwargs), keeping=[*self.modules.values(), *(leaf.value for leaf in self.leaves)])
        self.examples = examples
        self._others = [self._other(function, position) for position in range(len(examples))]
        self.further = [replace(other.example, example=number) for number, other in enumerate(self._others, 1)]

    def _other(self, function: Any, position: int) -> "Inputs":
        given = self.examples[position]
        if isinstance(given, Mapping) and given.keys() <= _EXAMPLE_KEYS:
            args, kwargs = given.get("args", ()), given.get("kwargs")
        elif isinstance(given, tuple | list):
            args, kwargs = given, self.kwargs
        else:
            raise UsageError(f"examples[{position}] must be a tuple of arguments, or {{'args': ..., 'kwargs': ...}}")
        require_call(args, kwargs)
        other = Inputs(function, args, kwargs)
        ours, theirs = ([(leaf.address, len(leaf.shape)) for leaf in side.leaves] for side in (self, other))
        if ours != theirs or tensors((args, kwargs or {}), "").keys() != tensors((self.args, self.kwargs), "").keys():
            raise UsageError(
                f"examples[{position}] has other tensors or ranks than args: {other.describe(other.example)}; "
                "give it a check of its own"
            )
        return other

    def constants_of(self, call: Call) -> dict[str, Any]:
        """The arguments that no dim varies, such as flags and strings."""
        given = self._others[call.example - 1] if call.example else self
        found = [*leaves(given.args, "args"), *leaves(given.kwargs, "kwargs")]
        varied = {leaf.address for leaf in self.leaves}
        return {at: value for at, value in found if isinstance(value, PLAIN_VALUES) and at not in varied}

    def _example_source(self, position: int) -> str:
        given = f"examples[{position}]"
        if isinstance(self.examples[position], Mapping):
            return f"args={given}.get('args', ()), kwargs={given}.get('kwargs') or {{}}"
        return f"args={given}"

    def _add(self, address: str, name: str, argument: Any) -> None:
        if type(argument) is int:
            self.leaves.append(Leaf(address, name, argument))
        elif earlier := next((leaf for leaf in self.leaves if leaf.value is argument and leaf.is_plain), None):
            self.repeated[address] = earlier
        for at, value in leaves(argument, address):
            if isinstance(value, torch.nn.Module):
                self.modules[at] = value
            elif torch.is_tensor(value) and at.startswith(address) and all(value is not x.value for x in self.leaves):
                if not value.is_cpu:
                    raise UsageError(f"{name} is on {value.device}; move the model and its arguments to the CPU")
                self.leaves.append(Leaf(at, name + at.removeprefix(address), value))

    def source(self, call: Call, name: str = "inputs", parameters: str = "") -> str:
        """A function that makes the call's `args` and `kwargs` from those of the example."""
        if call.example:
            position = call.example - 1
            return self._others[position].source(replace(call, example=0), name, self._example_source(position))
        lines = [f"new[id({address})] = {address}" for address in self.modules]
        copies: list[str] = []
        assigned: list[str] = []
        first_alike: dict[object, str] = {}
        for leaf, shape in zip(self.leaves, call.shapes, strict=True):
            if leaf.is_int:
                if shape != leaf.shape:
                    assigned.append(f"new_{leaf.address} = {shape[0]}")
                continue
            for address in (at for at, earlier in self.repeated.items() if call.apart and earlier is leaf):
                assigned.append(f"new_{address} = {leaf.source(shape, replace(call, data='redrawn'))}")
            source = leaf.source(shape, call)
            if call.shared and leaf.is_plain:
                first = first_alike.setdefault((shape, leaf.value.dtype, leaf.value.requires_grad), leaf.address)
                own = source or f"copy_of({leaf.address}, new)"
                source = own if first == leaf.address else f"new[id({first})]"
            if source:
                lines.append(f"new[id({leaf.address})] = {source}")
            elif needs_care(leaf.value):
                copies.append(f"copy_of({leaf.address}, new)")
        lines[:0] = copies  # First, since the base of a view may be an argument that is made anew.
        memo = ", new" if lines else ""
        if lines or call.apart:
            lines[:0] = [f"torch.default_generator.manual_seed({int(call.data == 'redrawn')})", "new = {}"]
        deep_copy = f"copy.deepcopy((list(args), kwargs){memo})"
        lines += (
            [f"new_args, new_kwargs = {deep_copy}", *assigned, "return new_args, new_kwargs"]
            if assigned
            else [f"return {deep_copy}"]
        )
        return "\n    ".join([f"def {name}({parameters}):", *lines])

    def build(self, call: Call) -> tuple[tuple[Any, ...], dict[str, Any]]:
        scope: dict[str, Any] = {"torch": torch, "copy": copy, "copy_of": copy_of}
        scope |= {"args": self.args, "kwargs": self.kwargs, "examples": self.examples}
        exec(self.source(call), scope)
        args, kwargs = scope.pop("inputs")()
        return tuple(args), kwargs

    def bytes_of(self, call: Call) -> int:
        pairs = zip(self.leaves, call.shapes, strict=True)
        return sum(math.prod(shape) * leaf.value.element_size() for leaf, shape in pairs if not leaf.is_int)

    def describe(self, call: Call) -> str:
        parts = [
            f"{leaf.name}={shape[0]}"
            if leaf.is_int
            else f"{leaf.name}={str(leaf.value.dtype).removeprefix('torch.')}{list(shape or leaf.value.shape)}"
            for leaf, shape in zip(self.leaves, call.shapes, strict=True)
            if leaf.is_int or shape or not leaf.value.is_nested
        ]
        traits = [call.layout, call.data and f"{call.data} data", call.shared * "one tensor passed twice"]
        traits += [f"{call.integer} among the integers"] * (call.integer is not None)
        traits += [f"like examples[{call.example - 1}]"] * bool(call.example)
        traits += ["the same arguments again"] * call.again
        traits += [f"another tensor for {address}" for address in self.repeated if call.apart]
        return ", ".join([*parts, *filter(None, traits)])
