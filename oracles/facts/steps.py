"""What each step of a case does, as observed while eager runs it."""

import math
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, is_traceable_wrapper_subclass
from torch.utils._pytree import tree_leaves

from shapefuzz.strategies.case.limits import value_of
from shapefuzz.strategies.case.runtime.autograd import DrawnFunction
from shapefuzz.strategies.case.runtime.state import python_state
from shapefuzz.strategies.case.source import EXTERNALS, REFUSALS, REGIONS, build_inputs, namespace
from shapefuzz.strategies.case.syntax import names_in, op_name
from shapefuzz.strategies.model import Arguments, Case

_OUR_NAMESPACES = ("aten", "prim", "prims", "drawn", "higher_order", "profiler", "_c10d_functional", "_dtensor")
_READING_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
# These read tensors in C++, where no dispatch mode sees it: from this argument on.
_READS_FROM = {"tolist": 0, "numpy": 0, "tensor_split": 1}
_INDEX_ARGUMENTS = ("index", "indices", "mask", "repeats", "offsets", "lengths", "target", "sorter")
_MOST_COMPARED_BYTES = 1 << 20


@dataclass(frozen=True)
class Facts:
    """Of one step at one call. Values go by their names in the program."""

    aten_ops: frozenset[str] = frozenset()
    arguments: frozenset[str] = frozenset()  # The optional arguments of its own op that are set: `alpha`, `dim=[]`.
    writes: frozenset[str] = frozenset()  # The earlier values whose memory it writes to.
    reshapes: frozenset[str] = frozenset()  # The operands whose sizes or strides it changes.
    aliases: frozenset[str] = frozenset()  # The earlier values whose memory its result shares.
    random: bool = False
    reads_data: bool = False  # A Python number or a size comes from a tensor's data.
    takes_index: bool = False  # An op is given a tensor that stands for an index, a mask or a number.
    takes_integers: bool = False
    takes_non_finite: bool = False
    jagged: bool = False
    foreign: bool = False  # It calls code from outside torch.
    differentiable: bool = False
    detaches: bool = False
    own_backward: bool = False  # Its gradient goes through an `autograd.Function` or a hook of the program's.
    keeps_graph: bool = False  # It runs a backward pass, and keeps the graph for another.
    raises: bool = False


StepFacts = dict[str, Facts]


class _AtenCalls(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: list[tuple[Any, dict[str, Any]]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(func, torch._ops.OpOverload):
            names = (argument.name for argument in func._schema.arguments)
            self.calls.append((func, dict(zip(names, args, strict=False)) | (kwargs or {})))
        return func(*args, **(kwargs or {}))


class _PythonCalls(TorchFunctionMode):
    """The dispatcher sees neither `detach_` nor `tolist`."""

    def __init__(self) -> None:
        self.calls: list[tuple[str, Any, dict[str, Any]]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.calls.append((getattr(func, "__name__", ""), args, kwargs or {}))
        return func(*args, **(kwargs or {}))


def _tensors(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _dense_parts(value: Any) -> Iterator[torch.Tensor]:
    """The tensors that hold the memory of a value: a module's buffers, and the inner tensors of a subclass."""
    for tensor in _tensors(list(value.buffers()) if isinstance(value, torch.nn.Module) else value):
        if is_traceable_wrapper_subclass(tensor):
            yield from _dense_parts([getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]])
        elif type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__ and tensor.layout == torch.strided:
            yield tensor


def _storages(value: Any) -> set[int]:
    with suppress(RuntimeError):  # What has escaped from vmap has none.
        return {part.untyped_storage()._cdata for part in _dense_parts(value)}
    return set()


def _contents(value: Any) -> object:
    """Batch norm writes with no mark in its schema or in the version, so the bytes themselves are compared."""
    storages = [part.untyped_storage() for part in _dense_parts(value) if part.is_cpu] if _storages(value) else []
    small = (storage for storage in storages if storage.nbytes() <= _MOST_COMPARED_BYTES)
    versions = [tensor._version for tensor in _tensors(value) if not tensor.is_inference()]
    held = None if torch.is_tensor(value) or isinstance(value, torch.nn.Module) else python_state(value)
    return (
        held,
        versions,
        [torch.empty(0, dtype=torch.uint8).set_(storage).clone().numpy().tobytes() for storage in small],
    )


def _layouts(value: Any) -> object:
    return [(tuple(t.shape), t.stride()) for t in _tensors(value) if t.layout == torch.strided and not t.is_nested]


def _optional_arguments(func: Any, given: dict[str, Any]) -> Iterator[str]:
    for argument in func._schema.arguments:
        value = given.get(argument.name)
        is_literal = type(value) in (bool, int, float, str, list) and not _tensors(value)
        if type(value) is list and not value and argument.default_value != []:
            yield f"{argument.name}=[]"
        elif argument.has_default_value() and is_literal and value != argument.default_value:
            if value is False and argument.default_value is None:  # As Python's bindings pass `pin_memory`.
                continue
            yield argument.name
            yield from [f"{argument.name}<0"] * (type(value) is int and value < 0)


def _is_not_finite(value: Any) -> bool:
    # `expand` does not check the sizes of new dims, so one may be negative.
    if type(value) is torch.Tensor and _storages(value) and value.is_cpu and min(value.shape, default=0) >= 0:
        return not value.isfinite().all()
    return type(value) is float and not math.isfinite(value)


def _has_own_backward(results: list[torch.Tensor]) -> bool:
    waiting, seen = [tensor.grad_fn for tensor in results], set[Any]([None])
    while waiting:
        if (node := waiting.pop()) and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return any(issubclass(getattr(node, "_forward_cls", object), DrawnFunction) for node in seen)


def _observe(code: str, region: str | None, scope: dict[str, Any], values: dict[str, Any]) -> tuple[Any, Facts]:
    operands = {name: values[name] for name in names_in(code) & values.keys()}
    before = {name: (_contents(value), _layouts(value)) for name, value in operands.items()}
    aten, python, result, raises = _AtenCalls(), _PythonCalls(), None, False
    try:
        with eval(REGIONS[region], scope) if region else nullcontext(), python, aten:
            result = value_of(code, scope | operands)
    except Exception:  # The calls up to eager's error are facts too.
        raises = True
    changed = {name for name, value in operands.items() if _contents(value) != before[name][0]}
    # An op that raises may not have got as far as its write.
    targets = [given.get(a.name) for func, given in aten.calls for a in func._schema.arguments if a.is_write]
    written = _storages([targets, [operands[name] for name in changed]])
    tags = {tag for func, _ in aten.calls for tag in func.tags}
    later_arguments = [pair for _, given in aten.calls for pair in list(given.items())[1:]]
    given_leaves = tree_leaves([given for _, given in aten.calls])
    results, op = _tensors(result), op_name(code).replace(".", "_")
    own_calls = [(func, given) for func, given in aten.calls if func._opname == op]
    return result, Facts(
        aten_ops=frozenset(func._opname for func, _ in aten.calls if func.namespace == "aten"),
        arguments=frozenset(name for func, given in own_calls for name in _optional_arguments(func, given)),
        writes=frozenset(changed | {name for name, value in values.items() if written & _storages(value)}),
        reshapes=frozenset(name for name, value in operands.items() if _layouts(value) != before[name][1]),
        aliases=frozenset(name for name, value in values.items() if _storages(result) & _storages(value)),
        random=torch.Tag.nondeterministic_seeded in tags,
        reads_data=bool(tags & _READING_TAGS)
        or any(name in _READS_FROM and _tensors(args[_READS_FROM[name] :]) for name, args, _ in python.calls),
        takes_index=any(
            name in _INDEX_ARGUMENTS or tensor.dim() == 0
            for name, value in later_arguments
            for tensor in _tensors(value)
        ),
        takes_integers=any(not (t.is_floating_point() or t.is_complex()) for t in _tensors(given_leaves)),
        takes_non_finite=any(map(_is_not_finite, given_leaves)),
        jagged=any(tensor.is_nested for tensor in _tensors([results, given_leaves])),
        foreign=bool(names_in(code) & EXTERNALS.keys())
        or any(func.namespace not in _OUR_NAMESPACES for func, _ in aten.calls),
        differentiable=any(tensor.requires_grad for tensor in results),
        detaches=any(name in ("detach", "detach_") for name, _, _ in python.calls),
        own_backward=_has_own_backward(results) or any(name == "register_hook" for name, _, _ in python.calls),
        keeps_graph=any(name == "grad" and options.get("retain_graph") for name, _, options in python.calls),
        raises=raises,
    )


@lru_cache(32)
def _observed(program: Case, call: Arguments, externals: tuple[int, ...]) -> StepFacts:
    facts = {step.name: Facts() for step in program.steps}
    try:
        scope, values = namespace(), dict(zip((spec.name for spec in call), build_inputs(call), strict=True))
    except REFUSALS:
        return dict.fromkeys(facts, Facts(raises=True))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        for step in program.steps:
            values[step.name], facts[step.name] = _observe(step.code, step.region, scope, values)
            if facts[step.name].raises:
                break
    return facts


def facts_of(case: Case, call: Arguments | None = None) -> StepFacts:
    """At the example, or at `call`. It runs eager in this process; nothing is known of steps after one that raises."""
    program = Case((), case.steps, ())
    return _observed(program, case.inputs if call is None else call, tuple(map(id, EXTERNALS.values())))


def feeding(case: Case, facts: StepFacts, names: Iterable[str]) -> set[str]:
    """`names`, all that they are computed from, and the steps that write to any of those."""
    needed, count = set(names), 0
    while count != len(needed):
        count = len(needed)
        for step in reversed(case.steps):
            if step.name in needed or needed & facts.get(step.name, Facts()).writes:
                needed |= {step.name, *names_in(step.code)}
    return needed
