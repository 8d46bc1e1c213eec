"""Listings for the patterns that inductor's graph passes rewrite: programs that match, and near misses."""

import ast
import inspect
import operator
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations, islice
from random import Random
from typing import Any

import torch
from torch._inductor import pattern_matcher
from torch._inductor.fx_passes import joint_graph, post_grad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves, tree_map_only

from shapefuzz.strategies.case.allowed import is_allowed
from shapefuzz.strategies.case.syntax import parse, rewrite
from shapefuzz.strategies.generate.listings.calls import Call, Named, arguments_of
from shapefuzz.strategies.generate.listings.listing import NEAR_MISS, PATTERN, SAMPLE, Listing
from shapefuzz.strategies.model import DTYPES

_TRIES, _SAMPLES_KEPT, _MISSES_KEPT, _LARGEST_SIZE = 150, 6, 32, 16
# What stands for the open parts of a pattern that comes with no example, by their type in the op's schema.
_SIZES = ((4, 4), (4, 4), (4, 4), (1, 4, 4), (4,), (4, 1), ())
_LITERALS = {
    "int": (0, 1, -1, 2),
    "List[int]": ([4, 4], [0, 1], [1, 0], [16], [-1], [1], [2, 8], [1, 4, 4]),
    "number": (1, 2, -0.5, 0),
    "bool": (True, False),
    "ScalarType": tuple(getattr(torch, dtype) for dtype in ("float32", "float16", "float64", "int64", "uint8", "bool")),
}


def _like(example: Any) -> Any:
    if not torch.is_tensor(example):
        return example
    values = torch.randn([min(size, _LARGEST_SIZE) for size in example.shape]) if example.dim() else torch.tensor(2.0)
    return values > -0.5 if example.dtype == torch.bool else values


def _traced(search: Any, examples: Any, numbers: dict[str, float] | None) -> Call:
    """Dropout is off, so that the values can be compared."""
    numbers = {name: 0.0 if "dropout" in name else number for name, number in (numbers or {}).items()}
    names = [name for name in inspect.signature(search).parameters if name not in numbers]
    given = dict(zip(names, map(_like, examples), strict=False))
    tensors = {name: value for name, value in given.items() if torch.is_tensor(value)}

    def function(*values: torch.Tensor) -> Any:
        return search(**numbers, **given | dict(zip(tensors, values, strict=True)))

    graph = make_fx(function, pre_dispatch=True)(*tensors.values()).graph
    named = {node: Named(f"t{position}") for position, node in enumerate(graph.find_nodes(op="placeholder"))}
    steps: list[str] = []
    for node in (node for node in graph.nodes if node.op == "call_function" and node.users):
        args, kwargs = tree_map_only(torch.fx.Node, named.__getitem__, (tuple(node.args), dict(node.kwargs)))
        written = arguments_of(args, dict(kwargs), [])
        is_item = node.target is operator.getitem
        steps.append("{}[{}]".format(*written) if is_item else f"torch.ops.{node.target}({', '.join(written)})")
        named[node] = Named(f"v{len(steps) - 1}")
    return Call(steps[-1], list(tensors.values()), tuple(steps[:-1]))


class _Filling:
    """One program for a pattern, with its open parts drawn. Raises LookupError for what is no ATen call."""

    def __init__(self, rng: Random) -> None:
        self.rng, self.tensors, self.steps = rng, list[torch.Tensor](), list[str]()
        self.chosen: dict[object, Any] = {}
        self.usual_sizes = rng.choice(_SIZES)

    def _operand(self, name: str) -> Named:
        sizes = self.rng.choice((*_SIZES, *[self.usual_sizes] * len(_SIZES)))
        self.tensors.append(torch.randint(4, sizes) if name == "index" else torch.randn(sizes))
        return Named(f"t{len(self.tensors) - 1}")

    def _open_part(self, declared: Any) -> Any:
        kind = str(declared.real_type).removeprefix("Optional[").replace("SymInt", "int")
        if kind.startswith("Tensor"):
            return self._operand(declared.name)
        if kind == "List[Tensor]":
            return [self._operand(declared.name) for _ in range(2)]
        return self.rng.choice(next(row for name, row in _LITERALS.items() if kind.startswith(name)))

    def value(self, part: Any, declared: Any = None) -> Any:
        if isinstance(part, list | tuple):
            return [self.value(item, declared) for item in part]
        if not isinstance(part, pattern_matcher.PatternExpr):
            return part
        key = part.name if isinstance(part, pattern_matcher.KeywordArg) else id(part)
        if key not in self.chosen:
            is_call = type(part) is pattern_matcher.CallFunction
            self.chosen[key] = self._call(part) if is_call else self._open_part(declared)
        return self.chosen[key]

    def _call(self, part: Any) -> Named:
        overloads = [fn for fn in part.fns if isinstance(fn, torch._ops.OpOverload)]
        usual = [fn for fn in overloads if fn._overloadname in ("default", "Tensor") and is_allowed(f"torch.ops.{fn}")]
        op = (usual or overloads)[0]
        declared = {argument.name: argument for argument in op._schema.arguments}
        args = list(map(self.value, part.args, declared.values()))
        named = {name: value for name, value in part.kwargs.items() if name not in ("device", "layout", "pin_memory")}
        written = arguments_of(args, {name: self.value(value, declared[name]) for name, value in named.items()}, [])
        is_cast = op is torch.ops.prims.convert_element_type.default
        self.steps.append(f"{written[0]}.to({written[1]})" if is_cast else f"torch.ops.{op}({', '.join(written)})")
        return Named(f"v{len(self.steps) - 1}")


def _filled(pattern: Any) -> Iterator[Call]:
    rng = Random(0)
    for _ in range(_TRIES):
        filling = _Filling(rng)
        try:
            outputs = [filling.value(part) for part in getattr(pattern, "outputs", [pattern])]
            call = Call(filling.steps[-1], filling.tensors, tuple(filling.steps[:-1]), tuple(map(repr, outputs[:-1])))
        except (LookupError, StopIteration, AttributeError, ValueError):
            continue
        if not call.sample():
            return
        if call.is_taken:
            yield call


def _changed_steps(code: str) -> Iterator[str]:
    """With one other constant, a tensor for a number, or two operands or items of a list the other way round."""
    call = parse(code)
    for constant in (node for node in ast.walk(call) if isinstance(node, ast.Constant)):
        value, place = constant.value, constant.col_offset
        if isinstance(value, int | float):
            others = [not value] if isinstance(value, bool) else [value + 1, value - 1, -value]
            changed = (rewrite(code, partial(_constant_at, place, other)) for other in others if other != value)
            yield from (text.replace("--", "") for text in changed)  # A minus is no part of its constant.
    if isinstance(call, ast.Call) and len(call.args) > 1 and isinstance(call.args[1], ast.Name):
        yield ast.unparse(ast.Call(call.func, [call.args[1], call.args[0], *call.args[2:]], call.keywords))
    for argument in call.args[1:] if isinstance(call, ast.Call) else ():
        before, after = code[: argument.col_offset], code[argument.end_col_offset :]
        yield from (before + text + after for text in _changed_argument(argument))


def _changed_argument(argument: ast.expr) -> Iterator[str]:
    """A float as a tensor, or a list with two of its items swapped."""
    if isinstance(argument, ast.Constant) and isinstance(argument.value, float):
        yield f"torch.tensor({argument.value})"
    items = list(map(ast.unparse, argument.elts)) if isinstance(argument, ast.List) else []
    for first, second in combinations(range(len(items)), 2):
        swapped = {first: items[second], second: items[first]}
        if items[first] != items[second]:
            yield f"[{', '.join(swapped.get(at, item) for at, item in enumerate(items))}]"


def _constant_at(place: int, value: Any, node: ast.expr) -> ast.expr | None:
    return parse(repr(value)) if isinstance(node, ast.Constant) and node.col_offset == place else None


def _near_misses(call: Call) -> Iterator[Call]:
    steps = (*call.earlier, call.code)
    for position, code in enumerate(steps):
        for changed in _changed_steps(code):
            new = [*steps[:position], changed, *steps[position + 1 :]]
            yield replace(call, code=new[-1], earlier=tuple(new[:-1]))
    yield from (replace(call, also_returns=(*call.also_returns, f"v{at}")) for at in range(len(call.earlier)))
    for position, tensor in enumerate(call.tensors):
        broadcast = (tensor.narrow(dim, 0, 1) for dim in range(tensor.dim()) if tensor.size(dim) > 1)
        for other in (tensor.double(), tensor.float(), tensor > 0, *broadcast):
            if (other.dtype, other.shape) != (tensor.dtype, tensor.shape):
                yield replace(call, tensors=[*call.tensors[:position], other, *call.tensors[position + 1 :]])


def _matching_calls() -> dict[str, list[Call]]:
    """By the name of the function that searches for the pattern, or that rewrites it."""
    for module in (joint_graph, post_grad):
        module.lazy_init()
    found: dict[str, list[Call]] = {}
    rows: list[Any] = pattern_matcher._known_precompiled_patterns
    for search, examples, _, numbers, *_ in (row if isinstance(row, tuple) else vars(row).values() for row in rows):
        if search.__name__ not in found:
            found[search.__name__] = []
            with suppress(Exception):  # Not each can be traced on the CPU.
                found[search.__name__].append(_traced(search, examples, numbers))
    passes = (leaf for module in (joint_graph, post_grad) for leaf in tree_leaves(list(vars(module).values())))
    tables = (leaf.patterns for leaf in passes if type(leaf) is pattern_matcher.PatternMatcherPass)
    for entry in (entry for table in tables for entries in table.values() for entry in entries):
        name = getattr(getattr(entry, "handler", None), "__name__", None)
        if name and not found.get(name) and "mkldnn" not in repr(entry.pattern) and "onednn" not in repr(entry.pattern):
            found[name] = list(islice(_filled(entry.pattern), _SAMPLES_KEPT))
    return found


def pattern_listings() -> Iterator[Listing]:
    torch.default_generator.manual_seed(0)
    for name, found in _matching_calls().items():
        if not (calls := [call for call in found if call.sample() and call.is_taken]):
            continue
        misses = [miss for call in calls for miss in _near_misses(call)]
        Random(0).shuffle(misses)
        taken = (miss.sample() for miss in misses if miss.is_taken)
        samples = {
            SAMPLE: list(filter(None, (call.sample() for call in calls))),
            NEAR_MISS: list(islice(filter(None, taken), _MISSES_KEPT)),
        }
        dtypes = [dtype for dtype in DTYPES if any(call.cast("float32", dtype).is_taken for call in calls)]
        name = f"pattern.{name.strip('_')}"
        yield Listing(name, name, PATTERN, dtypes=dtypes, samples=samples)
