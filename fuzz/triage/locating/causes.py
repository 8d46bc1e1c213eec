"""The key that findings of one cause share. Users' baselines hold these keys, so the recipes have to stay."""

import hashlib
import re
from collections.abc import Iterable
from itertools import takewhile
from typing import Any

from torch._ops import OpOverload

from shapefuzz.oracles.signature import OF_EACH_OP, Signature
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.triage.locating.calls import Call
from shapefuzz.triage.locating.culprit import Culprit, innermost

PASSING_ON = re.compile(r".*[:.](__torch_\w+__|_dispatch_impl|_call_impl|run_node|apply|forward|_engine_run_backward)")
# These serve many ops, so they do not tell one cause from another.
_SHARED = re.compile(rf"{PASSING_ON.pattern}|.*[:.](_ref|constructors|\w+_magic_impl|multi_device_op_\w+)")
# What `CompilerBisector` could answer, beside an op's decomposition or lowering.
_PASSES = ("remove_noop_ops", "pass_pattern_0", "pass_pattern_1", "pass_pattern_2")
_BISECTED = (
    "", "Dynamo", "AOTAutograd", "a decomposition", "inductor", "aot_eager_decomp_partition_crossref",
    "aot_eager_decomp_partition_cse", "inductor_fallback_random", "inductor_emulate_precision_casts",
    "inductor_layout_optimization", "inductor_comprehensive_padding",
    *(f"joint_graph_passes {name}" for name in (*_PASSES, "constant_fold_uniform_value")),
    *(f"post_grad_passes {name}" for name in (*_PASSES, "reinplace_inplaceable_ops", "reorder_for_locality")),
)  # fmt: skip
_MOST_NODES = 16


def _key(name: str, *facts: str) -> str:
    word = re.sub(r"\W+", "_", name).strip("_") or "op"
    return f"{word}@{hashlib.sha256('|'.join(facts).encode()).hexdigest()[:8]}"


def cause_of(signature: Signature, place: str, patched: bool = False) -> str:
    """`place` is a function or a component. Where that is unknown, or serves all ops, the op counts."""
    is_function = ":" in place and not _SHARED.fullmatch(place)
    op = "" if signature.any_op else signature.op.removesuffix("_")
    kinds = [trait for trait in signature.traits if trait in FAMILIES or trait.startswith("uses ")]
    if patched or (is_function and not signature.raise_site and not FAMILIES.keys() & kinds):
        facts = []
    elif is_function and signature.raise_site:
        own = op if signature.oracle in OF_EACH_OP else ""
        facts = [signature.raise_site.exception, signature.message, own]
    else:
        facts = [signature.property_name, signature.severity, signature.message, op, *kinds]
    return _key(place.rpartition(":")[2] if is_function or patched else op or signature.oracle, place, *facts)


def cause_in(culprit: Culprit) -> str:
    """Of a fault in one op's own code, whatever shows it. Empty for any other."""
    if culprit.part:
        return _key(culprit.part, culprit.name.removesuffix("_"), culprit.part)
    return _key(culprit.name.rpartition(":")[2], culprit.name) if culprit.is_kernel else ""


def traced_places(stack: list[Call]) -> tuple[str, str]:
    """Where the first release may have put a wrong result in a trace. It stopped at the first overload."""
    op = next((call.op for call in stack if isinstance(call.op, OpOverload)), None)
    in_op = takewhile(lambda call: call.op is op or not isinstance(call.op, OpOverload), stack)
    return innermost(list(in_op)).name, f"the C++ kernel of {op}"


def bisected_places(ops: Iterable[Any]) -> list[str]:
    """Where the first release may have put a wrong compiled result. It named a lowering by its node in the graph."""
    places = [*_BISECTED]
    for op in ops:
        nodes = [op._opname, *(f"{op._opname}_{number}" for number in range(1, _MOST_NODES))]
        places += [f"decomposition {op!r}", *(f"lowerings {node}" for node in nodes)]
    return places
