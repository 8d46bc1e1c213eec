"""A case in, a verdict out: run the variants, apply the oracles, and keep the findings that come first."""

import logging
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

import torch

from shapefuzz.oracles.compare import Oracle
from shapefuzz.oracles.execute.calling import Compiled, observe_compile
from shapefuzz.oracles.execute.distributing import observe_ranks
from shapefuzz.oracles.execute.eager import Admits, Eager
from shapefuzz.oracles.execute.exporting import observe_export
from shapefuzz.oracles.execute.tracing import observe_trace
from shapefuzz.oracles.facts.steps import facts_of, feeding
from shapefuzz.oracles.finding import Finding, Severity, Side
from shapefuzz.oracles.observation import Observation
from shapefuzz.oracles.paths.compile import own_disk_cache
from shapefuzz.oracles.paths.fake import SYMBOLIC_TRACE
from shapefuzz.oracles.paths.registry import BY_NAME
from shapefuzz.oracles.skips import Skip, Skipped
from shapefuzz.oracles.symbols import cache
from shapefuzz.oracles.variant import Variant
from shapefuzz.strategies.availability import GENERATING_CODE, missing_for
from shapefuzz.strategies.model import (
    ALL_VARIANTS,
    PATHS,
    Arguments,
    Case,
    Input,
    Method,
    compiles,
    method_of,
    needs_gradients,
    path_of,
)

# Where two oracles see one fault, the earlier one here names it.
_MODULES = (
    "symbols.identity", "symbols.sources", "symbols.cache", "symbols.arithmetic", "symbols.unbacked",
    "results.metadata", "results.aliasing", "results.errors", "symbols.guards", "results.subclass", "results.values",
    "symbols.specialisation",
)  # fmt: skip
_BUILT_IN: list[Oracle] = [import_module(f"{__package__}.{name}").ORACLE for name in _MODULES]
ORACLES = {oracle.name: oracle for oracle in _BUILT_IN}
_functorch: Any = torch._C._functorch
_LEAVE_TRANSFORM = {
    _functorch.TransformType.Vmap: _functorch._vmap_decrement_nesting,
    _functorch.TransformType.Grad: _functorch._grad_decrement_nesting,
    _functorch.TransformType.Jvp: _functorch._jvp_decrement_nesting,
    _functorch.TransformType.Functionalize: _functorch._func_decrement_nesting,
}


@dataclass
class Verdict:
    """`findings` holds every divergence, consequences included; `first_findings` picks out the causes."""

    case: Case
    observations: list[Observation] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def first_findings(self) -> list[Finding]:
        """For each step, the worst finding on the lowest path, unless an earlier divergence feeds the step."""
        steps = self.case.steps
        order = {step.name: position for position, step in enumerate(steps)}
        kept: list[Finding] = []
        for finding in sorted(self.findings, key=lambda f: (order.get(f.step or "", len(steps)), precedence(f))):
            sources = feeding(self.case, finding.facts, [finding.step]) if finding.step else {*order, None}
            if not any(_explains(earlier, finding, earlier.step in sources) for earlier in kept):
                kept.append(finding)
        return kept


def precedence(finding: Finding) -> tuple[int, int, int, int]:
    variant = ALL_VARIANTS.index(finding.variant) if finding.variant in ALL_VARIANTS else 0
    return finding.severity.rank, PATHS.index(finding.path), list(ORACLES).index(finding.oracle), variant


def _explains(earlier: Finding, later: Finding, feeds: bool) -> bool:
    if later.severity == Severity.COSMETIC:
        return feeds or (earlier.oracle, earlier.property_name) == (later.oracle, later.property_name)
    if earlier.severity in (Severity.COSMETIC, Severity.SPECIALISES):
        return earlier.severity == later.severity
    # A fault of the cache is its own, even in an op whose fake kernel is wrong as well.
    return feeds and not (earlier.step == later.step and later.oracle == "cache" and earlier.path == "fake")


@contextmanager
def quietly() -> Iterator[None]:
    """Keep torch's warnings and logs out of the user's way, and leave the random state as it was."""
    level, traces = logging.root.manager.disable, logging.getLogger("torch.__trace")
    logging.disable(logging.CRITICAL)
    # torch prints whole graphs for this log if it has a handler, even though no record gets through.
    handlers, traces.handlers = traces.handlers, []
    try:
        with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
            yield
    finally:
        logging.disable(level)
        traces.handlers = handlers


@contextmanager
def _leaving_transforms() -> Iterator[None]:
    """torch may stay inside a transform of `torch.func` whose trace has raised, and the next run would start there."""
    depth = _functorch.get_dynamic_layer_stack_depth()
    try:
        yield
    finally:
        # On some releases, torch's own function for this leaves each transform twice.
        while _functorch.get_dynamic_layer_stack_depth() > depth:
            _LEAVE_TRANSFORM[_functorch.peek_interpreter_stack().key()]()


def _why_inconclusive(observation: Observation) -> str | None:
    real, got = observation.samples[0].real.failure, observation.samples[0].got.failure
    if not observation.variant.has_real_run:
        return Skip.FAKE_CUDA_FAILS if got else None
    if real and not got and real.skip:
        return real.skip
    return got.skip if got and not real else None


def _assumes_wrongly_before(step: str | None, variant: Variant, eager: Eager) -> bool:
    """A trace that takes an unbacked size for what it is not may fail on that, before its run-time check can say so."""
    prefix = eager.case.first_steps(eager.case.steps_before(step))
    if not prefix.outputs or prefix.has_python_state or prefix.modules:
        return False
    example = prefix.inputs
    if not variant.symbolic or method_of(variant.name) == Method.EXPORT:  # These heed no mark of a dim as unbacked.
        example = tuple(replace(s, dims=("static",) * len(s.dims)) if isinstance(s, Input) else s for s in example)
    prefix = prefix.with_calls([example])
    try:
        observe_trace(prefix, SYMBOLIC_TRACE, Eager(prefix, probing=False, admits=eager.admits))
    except Skipped as skipped:
        return skipped.reason == Skip.BROKEN_ASSUMPTION
    return False


def _why_other_gradients(case: Case, variant: Variant) -> Skip | None:
    """Autograd differentiates the ops of a graph, and knows nothing of what the program told it beside them."""
    if not variant.keeps_grad_mode and any(step.region == "no_grad" for step in case.steps):
        return Skip.GRAD_MODE
    if not variant.keeps_detach and any(step.detaches for step in facts_of(case).values()):
        return Skip.DETACH
    has_forward_only = variant.makes_graph or method_of(variant.name) == Method.EXPORT
    if has_forward_only and any(step.own_backward for step in facts_of(case).values()):
        return Skip.OWN_BACKWARD
    return None


def _comparable(case: Case, variant: Variant, eager: Eager) -> tuple[Variant, Eager]:
    """Where the gradients need not agree, the forward pass still has to."""
    is_differentiated = needs_gradients(case.inputs) and not eager.outcome(case.inputs).failure
    if not (reason := is_differentiated and _why_other_gradients(case, variant)):
        return variant, eager
    if any(step.writes for step in facts_of(case).values()):  # Autograd may refuse a write that it now gets to see.
        raise Skipped(reason)
    promises = tuple(name for name in variant.promises if name != "requires_grad")
    return replace(variant, promises=promises), eager.forward_only()


def _require_fit(case: Case, variant: Variant, eager: Eager) -> None:
    if missing_for(variant.name):
        raise Skipped(Skip.UNAVAILABLE)
    if case.has_python_state and method_of(variant.name) != Method.COMPILE:
        raise Skipped(Skip.PYTHON_STATE)
    if case.modules and method_of(variant.name) != Method.COMPILE and not variant.takes_modules:
        raise Skipped(Skip.MODULE)
    if case.has_subclasses and not variant.takes_subclasses:
        raise Skipped(Skip.SUBCLASS)
    if variant.runs_twice and any(eager.outcome(case.inputs).mutated):
        raise Skipped(Skip.WRITES_TO_INPUT)
    if variant.tensors_only:
        values = eager.outcome(case.inputs).properties.values()
        if case.families or any("value" in row or row["requires_grad"] for row in values):
            raise Skipped(Skip.NOT_ONLY_TENSORS)


def _observe(case: Case, variant: Variant, eager: Eager, ahead: Compiled | None) -> Observation:
    try:
        _require_fit(case, variant, eager)
        variant, eager = _comparable(case, variant, eager)
        match method_of(variant.name):
            case Method.COMPILE:
                with own_disk_cache(variant.name in GENERATING_CODE):
                    observation = observe_compile(case, variant, eager, ahead=ahead)
            case Method.EXPORT:
                with own_disk_cache(variant.name in GENERATING_CODE):
                    observation = observe_export(case, variant, eager)
            case Method.RANKS:
                observation = observe_ranks(case, variant, eager)
            case _:
                observation = observe_trace(case, variant, eager, [o.ask for o in ORACLES.values() if o.ask])
    except Skipped as skipped:
        return Observation(case, variant, inconclusive=skipped.reason)
    observation.inconclusive = _why_inconclusive(observation) or observation.inconclusive
    first = observation.samples[0]
    crash = None if first.real.failure or observation.inconclusive else first.got.failure
    if crash and _assumes_wrongly_before(crash.step, variant, eager):
        observation.inconclusive, first.got.failure = (
            Skip.BROKEN_ASSUMPTION,
            replace(crash, skip=Skip.BROKEN_ASSUMPTION),
        )
    return observation


def _differs_in_earnest(observation: Observation) -> bool:
    return any(finding.severity != Severity.COSMETIC for finding in cache.check(observation))


def judge(
    case: Case,
    oracles: Collection[str] = (),
    paths: Collection[str] = PATHS,
    announce: Callable[[Side], None] = lambda side: None,
    probing: bool = True,
    admits: Admits = lambda *_: True,
    ahead: Compiled | None = None,
) -> Verdict:
    """Run the case in this process. `announce` hears of each run before it starts.

    `ahead` is the case's one variant, if that is compiled already.
    """
    for earlier in case.history:
        judge(earlier)
    observed: dict[str, Observation] = {}
    running = "real"

    def announce_run(stage: str, call: Arguments, earlier: tuple[Arguments, ...]) -> None:
        backward = stage != "trace" and needs_gradients(call)
        announce(Side(stage, "real" if stage == "eager" else running, call, earlier=earlier, backward=backward))

    def observe(variant: Variant) -> Observation:
        nonlocal running
        if variant.name not in observed:
            running = variant.name
            with _leaving_transforms():
                observed[variant.name] = _observe(case, variant, eager, ahead)
        return observed[variant.name]

    verdict, eager = Verdict(case), Eager(case, announce_run, probing, admits)
    with quietly():
        for variant in (BY_NAME[name] for name in case.variants):
            if variant.cache_off and not compiles(variant.name):
                observe(variant.cache_off)
            observation = observe(variant)
            # Compiling is expensive, so its control runs only when there is a failure to explain.
            crashed = any(sample.got.failure and not sample.got.failure.skip for sample in observation.samples)
            if variant.cache_off and (crashed or not compiles(variant.name)):
                observation.control = observe(variant.cache_off)
            if variant.cache_off_twice and observation.samples and _differs_in_earnest(observation):
                observation.control = observe(variant.cache_off_twice)
        verdict.observations = [o for name, o in observed.items() if path_of(name) in paths]
        chosen = [oracle for name, oracle in ORACLES.items() if not oracles or name in oracles]
        for observation in verdict.observations:
            findings = [finding for oracle in chosen if observation.samples for finding in oracle.check(observation)]
            verdict.findings += [replace(finding, facts=facts_of(case)) for finding in findings]
            # A refusal that the control does not share is a finding, and so a verdict.
            if any(finding.severity == Severity.SPECIALISES for finding in findings):
                observation.inconclusive = None
    return verdict
