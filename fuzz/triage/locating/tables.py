"""Which entry in a table of decompositions or lowerings is wrong."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from shapefuzz.oracles.readers.gradients import with_gradients
from shapefuzz.oracles.readers.tensors import close
from shapefuzz.strategies.case.source import build_inputs, build_program
from shapefuzz.strategies.model import Arguments, Case
from shapefuzz.triage.locating.culprit import NOBODY, Culprit, entry

# Each takes a compile.
_MOST_LOWERINGS = 3


class Decomposing(TorchDispatchMode):
    """Runs the case in eager, with each op's decomposition beside it. The innermost that differs is `wrong`.

    `ops` says of each op that has run whether it was decomposed.
    """

    def __init__(self, table: Mapping[Any, Any], case: Case, call: Arguments) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.table, self.wrong = table, NOBODY
        self.ops: dict[Any, bool] = {}
        program, inputs = with_gradients(build_program(case)), build_inputs(call)
        with self:
            program(*inputs)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented  # The subclass turns the op into ops on plain tensors.
        # Graphs hold the op that does not write.
        op = getattr(getattr(torch.ops.aten, func._opname.removesuffix("_"), None), func._overloadname, func)
        self.ops.setdefault(op, False)
        has_one_result = torch.Tag.nondeterministic_seeded not in op.tags and "empty" not in op._opname
        if op in self.table and has_one_result and not op._schema.is_mutable:
            copies = tree_map_only(torch.Tensor, torch.clone, args)
            with suppress(Exception):  # Some need a graph around them.
                with self:
                    got = self.table[op](*copies, **(kwargs or {}))
                self.ops[op] = got is not NotImplemented
                if self.ops[op] and not self.wrong.name and not close(got, op(*copies, **(kwargs or {}))):
                    self.wrong = entry(self.table[op], op, "decomposition")
        return func(*args, **(kwargs or {}))


def wrong_lowering(ops: list[Any], passes: Callable[[], bool]) -> Culprit:
    """The one op that has to run as in eager for the case to pass; its vector code, if its scalar code is right."""
    from torch._inductor.codegen.cpp import CppVecOverrides
    from torch._inductor.lowering import fallback_handler, lowerings

    def passes_without(op: Any) -> bool:
        with patch.dict(lowerings, {op: fallback_handler(op, add_to_fallback_set=False)}):
            return passes()

    lowered = [op for op in ops if op in lowerings and not op.is_view]
    needed = list(filter(passes_without, lowered)) if len(lowered) <= _MOST_LOWERINGS else []
    if len(needed) != 1:
        return NOBODY
    (op,) = needed
    with torch._inductor.config.patch({"cpp.simdlen": 1}):
        if passes():
            return entry(getattr(CppVecOverrides, op._opname, None), op, "vector code")
    return entry(lowerings[op], op, "lowering")
