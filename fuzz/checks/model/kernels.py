"""Each op that a model calls, against its fake kernel and its schema, at the sizes at which it is called."""

import re
from dataclasses import dataclass
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._pytree import tree_leaves, tree_map_only

from shapefuzz.checks.model.comparing import Difference, summary
from shapefuzz.checks.model.search.inputs import Trial
from shapefuzz.checks.model.sites import Site
from shapefuzz.checks.model.subject import Subject
from shapefuzz.checks.model.trees import same_bits
from shapefuzz.oracles.tolerance.dispatch import OnPlainTensors, OpCall, plain_tensors, storage_key


@dataclass
class KernelFault:
    op: Any
    site: Site
    difference: Difference

    @property
    def is_custom(self) -> bool:
        return _is_custom(self.op)


def _is_custom(op: Any) -> bool:
    return not re.fullmatch(r"aten|prims?|profiler|mkldnn|quantized|_?c10d\w*|_dtensor", op.namespace)


def _metadata(real: torch.Tensor, fake: torch.Tensor) -> tuple[str, Any, Any] | None:
    if fake.dim() == real.dim() and not all(isinstance(size, int) for size in fake.shape):
        return None  # The size depends on data.
    if real.shape != fake.shape:
        return "size", list(real.shape), list(fake.shape)
    if real.dtype != fake.dtype:
        return "dtype", real.dtype, fake.dtype
    matter = [dim for dim, size in enumerate(real.shape) if size > 1 and real.numel()]
    if any(real.stride(dim) != fake.stride(dim) for dim in matter):
        return "stride", real.stride(), fake.stride()
    return None


class _CrossCheck(OnPlainTensors):
    def __init__(self, subject: Subject, custom_only: bool) -> None:
        super().__init__()
        self.subject, self.custom_only, self.saw_custom = subject, custom_only, False
        self.faults: list[KernelFault] = []

    def _note(self, call: OpCall, difference: Difference) -> None:
        self.faults.append(KernelFault(call.func, self.subject.sites.here(), difference))

    def _fake_results(self, call: OpCall) -> list[Any] | None:
        mode = FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True)
        try:
            args, kwargs = tree_map_only(torch.Tensor, lambda t: mode.from_tensor(t.detach()), (call.args, call.kwargs))
            with mode:
                return list(tree_leaves(call.func(*args, **kwargs)))
        except Exception as error:
            # Many ops of torch need real data, and an op may have no fake kernel. Neither is a mistake.
            if _is_custom(call.func) and "fake impl" not in str(error) and "Unsupported" not in type(error).__name__:
                self._note(call, Difference("raises", "its fake kernel", "a result", summary(error)))
            return None

    def handle(self, call: OpCall) -> Any:
        if not isinstance(call.func, torch._ops.OpOverload) or (self.custom_only and not _is_custom(call.func)):
            return call.run()
        self.saw_custom |= _is_custom(call.func)
        written = set(map(storage_key, call.written))
        read_only = [t for t in plain_tensors((call.args, call.kwargs)) if storage_key(t) not in written]
        before = [(tensor, tensor.clone()) for tensor in read_only if _is_custom(call.func)]
        fakes = self._fake_results(call)
        out = call.run()
        if not all(same_bits(tensor, copy) for tensor, copy in before):
            self._note(
                call, Difference("undeclared mutation", "an argument", "no write, as its schema says", "a write")
            )
        for place, (real, fake) in enumerate(zip(tree_leaves(out), fakes or [], strict=False)):
            if plain_tensors(real) and torch.is_tensor(fake) and (found := _metadata(real, fake)):
                self._note(
                    call, Difference(found[0], f"result {place} of its fake kernel", str(found[1]), str(found[2]))
                )
        return out


def kernel_faults(subject: Subject, trial: Trial, custom_only: bool) -> tuple[list[KernelFault], bool]:
    """The faults, and whether the model calls a custom op at all."""
    check = _CrossCheck(subject, custom_only)
    subject.eager(trial, mode=check)
    return check.faults, check.saw_custom
