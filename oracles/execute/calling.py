"""Observing a compiled function: call it several times, beside eager."""

from collections.abc import Callable, Iterator
from contextlib import ContextDecorator, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from shapefuzz.oracles.execute.eager import Eager, fresh_inputs
from shapefuzz.oracles.execute.guard_origins import dynamo_guards, misplaced_guards
from shapefuzz.oracles.execute.probing import distinct_probes, with_special_data
from shapefuzz.oracles.observation import Answer, Observation, Sample
from shapefuzz.oracles.properties import Query
from shapefuzz.oracles.readers.runs import Program, compilations, recording
from shapefuzz.oracles.readers.symbols import has_symbols, has_unbacked_symbols, numbers_in, roundabout_sizes
from shapefuzz.oracles.skips import Skip, Skipped
from shapefuzz.oracles.variant import Variant
from shapefuzz.strategies.case.source import build_program
from shapefuzz.strategies.generate.probes import neighbours
from shapefuzz.strategies.input_kinds.layout import with_size
from shapefuzz.strategies.model import Arguments, Case, unwrapped

_MOST_PROBES = 48
# Where a compile is expensive, so many calls may cause one. Later calls run only if the guards accept them.
_MOST_COMPILING_CALLS = 2


def reset() -> None:
    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()
    FakeTensorMode.cache_clear()


class _GraphRuns(ContextDecorator):
    """Counts the runs of what a backend has compiled. As a context, it puts no frame of ours into their tracebacks."""

    count = 0

    def __enter__(self) -> None:
        self.count += 1

    def __exit__(self, *error: object) -> None:
        pass

    def counting(self, backend: Callable[..., Any]) -> Callable[..., Any]:
        # `partial` hides the attribute by which older releases of Dynamo would unwrap it again.
        return lambda graph, inputs: self(partial(backend(graph, inputs)))


def _has_ops_to_compile(eager: Eager, call: Arguments) -> bool:
    """Dynamo rightly makes no graph of a program that only hands back its arguments and their sizes."""
    made = []

    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            made.append(func(*args, **(kwargs or {})))
            return made[-1]

    args = fresh_inputs(call)
    with Spy(), suppress(Exception):  # type: ignore[no-untyped-call]
        eager.program(*args)
    return any(map(torch.is_tensor, tree_leaves(made)))


@dataclass(frozen=True)
class Compiled:
    """A case's program under `torch.compile`, with the graphs that it has made so far."""

    function: Program
    graphs: list[Any]
    runs: _GraphRuns


def compiled_for(case: Case, variant: Variant) -> Compiled:
    graphs: list[Any] = []
    runs = _GraphRuns()
    backend = runs.counting(recording(variant.backend or case.backend, graphs))
    return Compiled(variant.prepare(case, build_program(case), case.inputs, backend)(), graphs, runs)


def observe_compile(
    case: Case, variant: Variant, eager: Eager, is_control: bool = False, ahead: Compiled | None = None
) -> Observation:
    if ahead is None:
        reset()
        ahead = compiled_for(case, variant)
    compiled, graphs, runs = ahead.function, ahead.graphs, ahead.runs
    torch._dynamo.utils.counters["stats"]["unique_graphs"] = len(graphs)
    observation = Observation(case, variant, admits=eager.admits)
    earlier: tuple[Arguments, ...] = ()
    for call in case.calls:
        compiling_calls = len({answer.value for answer in observation.answers})
        spent = variant.probed and not case.has_python_state and compiling_calls >= _MOST_COMPILING_CALLS
        function = partial(_or_skip, compiled) if spent else compiled
        runs.count = 0
        try:
            sample = eager.sample("call", call, function, earlier=earlier, keep_data=variant.real_results)
        except Skipped:
            if not earlier:
                raise
            continue
        observation.samples.append(sample)
        observation.answers.append(Answer("compilations", Query("compilations()", ()), compilations()))
        if sample.got.failure and sample.real.failure:  # A caller may catch it, and go on.
            continue
        if sample.got.failure:
            break
        if not runs.count and _has_ops_to_compile(eager, call):
            observation.inconclusive = Skip.NOT_COMPILED
        earlier += (call,)
    if variant.probed and eager.probing and not any(s.got.failure or s.real.failure for s in observation.samples):
        observation.samples += _without_compiling_again(eager, compiled, earlier)
    observation.probes = len(observation.samples) - 1
    for env in (recorded.env for recorded in graphs):
        observation.has_unbacked |= has_unbacked_symbols(env)
        observation.guards += dynamo_guards(env)
    if graphs and variant.keeps_sizes_symbolic:
        observation.answers += misplaced_guards(case, graphs[0].env)
        observation.symbolic_steps = _symbolic_names(case, graphs[0].values)
        if "dtensor" in case.families or is_control:
            observation.answers += _drifted_sizes(case, eager, graphs[0])
    refused = any(s.got.failure and s.got.failure.kind == "ConstraintViolationError" for s in observation.samples)
    if case.has_subclasses and (
        refused or (compilations() > 1 and not variant.trait) or observation.read("size expression")
    ):
        plain = case.with_calls([unwrapped(call) for call in case.calls])
        observation.control = observe_compile(plain, variant, Eager(plain), is_control=True)
    return observation


def _without_compiling_again(eager: Eager, compiled: Program, earlier: tuple[Arguments, ...]) -> Iterator[Sample]:
    """Calls at other data, sizes and layouts, wherever the guards accept them and eager gives a result."""
    case = eager.case
    candidates = chain(with_special_data(case.inputs), neighbours(case.inputs))
    for call in distinct_probes(case, candidates, _MOST_PROBES):
        with suppress(Skipped):
            if call not in earlier and not eager.outcome(call).failure:
                sample = eager.sample("call", call, partial(_or_skip, compiled), earlier=earlier)
                yield sample
                if sample.got.failure:
                    return


def _or_skip(compiled: Program, *args: Any) -> dict[str, Any]:
    try:
        with torch.compiler.set_stance("fail_on_recompile"):
            return compiled(*args)
    except RuntimeError as error:
        if "fail_on_recompile" in str(error):
            raise Skipped(Skip.GUARDS_REJECT) from None
        raise


def _symbolic_names(case: Case, values: dict[str, Any]) -> frozenset[str]:
    """Dynamo names nodes after the variables that they come from or go to."""
    names = {spec.name for spec in case.inputs} | {step.name for step in case.steps}
    symbolic = (name.lower() for name, value in values.items() if has_symbols(value))
    return frozenset(names & {name.removeprefix("l_").strip("_") for name in symbolic})


def _drifted_sizes(case: Case, eager: Eager, recorded: Any) -> Iterator[Answer]:
    """Sizes that are traced as a compound expression, though eager gives an input's size at the next size too."""
    for _, size in roundabout_sizes(recorded)[:1]:
        try:
            here, there = eager.run(case.inputs)[1], eager.run(with_size(case.inputs, size, size + 1))[1]
        except Skipped:
            return
        sizes = numbers_in(here), numbers_in(there)
        if len(sizes[0]) == len(sizes[1]) and all(b == a + 1 for a, b in zip(*sizes, strict=True) if a == size):
            yield Answer("size expression", Query("roundabout_sizes(graphs[0])", ()), roundabout_sizes(recorded))
