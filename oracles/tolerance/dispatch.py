"""One ATen call, as the dispatch modes of this package see it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

# An op that is tagged as random is not, where one of these arguments is off.
_SWITCHES = ("train", "training", "dropout_p")


def plain_tensors(tree: Any) -> list[torch.Tensor]:
    """The dense tensors in the tree that hold data of their own."""
    tensors = [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]
    plain = [t for t in tensors if type(t).__torch_dispatch__ is torch.Tensor.__torch_dispatch__]
    return [t for t in plain if t.layout == torch.strided and t.is_cpu and not t.is_nested]


def storage_key(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


@dataclass
class OpCall:
    func: Any
    args: Any
    kwargs: dict[str, Any]

    @cached_property
    def name(self) -> str:
        """Without the overload, and without the underscore of an in-place op."""
        return str(self.func.__name__).partition(".")[0].removesuffix("_")

    @cached_property
    def aten(self) -> str:
        """The name, for rules about ATen's ops. It is empty for any other op, which may be called what it likes."""
        return self.name if getattr(self.func, "namespace", "") == "aten" else ""

    @cached_property
    def _declared(self) -> list[Any]:
        return list(self.func._schema.arguments) if isinstance(self.func, torch._ops.OpOverload) else []

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """By name, with the defaults filled in."""
        defaults = {argument.name: argument.default_value for argument in self._declared}
        return defaults | dict(zip(defaults, self.args, strict=False)) | self.kwargs

    @cached_property
    def written(self) -> list[torch.Tensor]:
        names = [a.name for a in self._declared if a.alias_info and a.alias_info.is_write]
        if self.aten == "native_batch_norm" and self.arguments["training"]:  # Its schema does not say so.
            names = [*names, "running_mean", "running_var"]
        return plain_tensors([self.arguments[name] for name in names])

    @cached_property
    def operands(self) -> list[torch.Tensor]:
        """The tensors whose data it reads."""
        if self.aten.endswith("_like") or self.aten.startswith(("new_", "sym_")) or self.aten == "zero":
            return []
        outs = {argument.name for argument in self._declared if argument.is_out}
        draws_in_place = self.is_random and self.aten != "rrelu_with_noise" and self.written and not outs
        args = self.args[1:] if self.aten in ("copy", "fill") or (self.aten and draws_in_place) else self.args
        return plain_tensors([args, [value for key, value in self.kwargs.items() if key not in outs]])

    def tagged(self, tag: torch.Tag) -> bool:
        return tag in getattr(self.func, "tags", ())

    @property
    def is_view(self) -> bool:
        return bool(getattr(self.func, "is_view", False)) or self.tagged(torch.Tag.inplace_view)

    @property
    def is_pointwise(self) -> bool:
        return self.tagged(torch.Tag.pointwise) or self.aten in ("copy", "_to_copy", "clone", "fill")

    @property
    def is_elementwise(self) -> bool:
        """Pointwise, on one tensor or on each of a list."""
        return self.is_pointwise or (self.aten.startswith(("_foreach_", "_fused_")) and "norm" not in self.aten)

    @property
    def is_random(self) -> bool:
        switched_off = any(self.arguments.get(switch, True) in (False, 0) for switch in _SWITCHES)
        return self.tagged(torch.Tag.nondeterministic_seeded) and not switched_off

    def run(self) -> Any:
        return self.func(*self.args, **self.kwargs)

    def results(self, out: Any) -> list[torch.Tensor]:
        """What it has returned, and then what else it has written."""
        returned = plain_tensors(out)
        return returned + [tensor for tensor in self.written if not any(tensor is other for other in returned)]

    def results_on(self, replaced: Callable[[torch.Tensor], torch.Tensor]) -> list[torch.Tensor]:
        """The results on other operands, or none if it raises. The real operands and the random state stay as is."""

        def argument(tensor: torch.Tensor) -> torch.Tensor:
            other = replaced(tensor) if plain_tensors(tensor) else tensor
            return other.clone() if other is tensor and any(tensor is t for t in self.written) else other

        call = OpCall(self.func, *tree_map_only(torch.Tensor, argument, (self.args, self.kwargs)))
        try:
            with torch.random.fork_rng(devices=[]):
                return call.results(call.run())
        except Exception:  # They may be outside its domain.
            return []


class OnPlainTensors(TorchDispatchMode):
    """Hands `handle` each call on plain tensors. A subclass goes first, and makes its inner calls under this mode."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Else Dynamo skips the frame that eager `torch.cond` compiles, and goes on skipping it afterwards."""
        return True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if FakeTensor in types:  # A subclass may work out sizes on fake tensors, which have no data.
            return func(*args, **(kwargs or {}))
        if any(kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented
        return self.handle(OpCall(func, args, kwargs or {}))

    def handle(self, call: OpCall) -> Any:
        raise NotImplementedError
