"""A case in, a verdict out: run the variants, apply the oracles, and keep the findings that come first."""

import logging
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import torch

from shapefuzz.oracles.finding import Finding, Severity, Side
from shapefuzz.oracles.observation import Observation
from shapefuzz.oracles.paths.assumptions import assumes_wrongly_before
from shapefuzz.oracles.paths.calling import observe_compile, observe_export
from shapefuzz.oracles.paths.eager import BROKEN_ASSUMPTION, Admits, Eager, Unusable, needs_gradients
from shapefuzz.oracles.paths.tracing import observe_trace
from shapefuzz.oracles.paths.variants import CACHE_OFF, WITHOUT_REAL_RUN
from shapefuzz.oracles.results import aliasing, errors, metadata, subclass, values
from shapefuzz.oracles.symbols import arithmetic, cache, guards, identity, sources, specialisation, unbacked
from shapefuzz.strategies.case.syntax import ancestors, mutates
from shapefuzz.strategies.model import ALL_VARIANTS, PATHS, Arguments, Case, path_of

Oracle = Callable[[Observation], Iterable[Finding]]

# Where two oracles see one fault, the earlier one here names it.
ORACLES: dict[str, Oracle] = {
    module.__name__.rpartition(".")[2]: module.check
    for module in (
        identity, sources, cache, arithmetic, unbacked, metadata, aliasing, errors, guards, subclass, values,
        specialisation,
    )
}  # fmt: skip
_OBSERVERS: dict[str, Callable[[Case, str, Eager], Observation]] = {
    "compile": observe_compile,
    "export": observe_export,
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
        mutation = any(mutates(step.code) for step in steps)
        kept: list[Finding] = []
        for finding in sorted(self.findings, key=lambda f: (order.get(f.step or "", len(steps)), precedence(f))):
            feeding = ancestors(steps, [finding.step]) if finding.step and not mutation else {*order, None}
            if not any(_explains(earlier, finding, earlier.step in feeding) for earlier in kept):
                kept.append(finding)
        return kept


def precedence(finding: Finding) -> tuple[int, int, int, int]:
    variant = ALL_VARIANTS.index(finding.variant) if finding.variant in ALL_VARIANTS else 0
    return finding.severity.rank, PATHS.index(finding.path), list(ORACLES).index(finding.oracle), variant


def _explains(earlier: Finding, later: Finding, feeds: bool) -> bool:
    if later.severity == Severity.COSMETIC:
        return feeds or (earlier.oracle, earlier.aspect) == (later.oracle, later.aspect)
    if earlier.severity in (Severity.COSMETIC, Severity.SPECIALISES):
        return earlier.severity == later.severity
    # A fault of the cache is its own, even in an op whose fake kernel is wrong as well.
    return feeds and not (earlier.step == later.step and later.oracle == "cache" and earlier.path == "fake")


@contextmanager
def undisturbed() -> Iterator[None]:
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


def _why_inconclusive(observation: Observation) -> str | None:
    real, got = observation.samples[0].real.failure, observation.samples[0].got.failure
    if observation.variant in WITHOUT_REAL_RUN:
        return "fake cuda run fails" if got else None
    if real and not got and real.unforeseeable:
        return f"eager's error: {real.unforeseeable}"
    return got.refusal if got and not real else None


def _observe(case: Case, variant: str, eager: Eager) -> Observation:
    try:
        observation = _OBSERVERS.get(path_of(variant), observe_trace)(case, variant, eager)
    except Unusable as reason:
        return Observation(case, variant, inconclusive=str(reason))
    observation.inconclusive = _why_inconclusive(observation)
    first = observation.samples[0]
    crash = None if first.real.failure or observation.inconclusive else first.got.failure
    if crash and assumes_wrongly_before(crash.step, variant, eager):
        observation.inconclusive, first.got.failure = BROKEN_ASSUMPTION, replace(crash, refusal=BROKEN_ASSUMPTION)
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
) -> Verdict:
    """Run the case in this process. `announce` hears of each run before it starts."""
    for earlier in case.history:
        judge(earlier)
    observed: dict[str, Observation] = {}
    running = "real"

    def announce_run(stage: str, call: Arguments, earlier: tuple[Arguments, ...]) -> None:
        backward = stage != "trace" and needs_gradients(call)
        announce(Side(stage, "real" if stage == "eager" else running, call, earlier=earlier, backward=backward))

    def observe(variant: str) -> Observation:
        nonlocal running
        if variant not in observed:
            running = variant
            observed[variant] = _observe(case, variant, eager)
        return observed[variant]

    verdict, eager = Verdict(case), Eager(case, announce_run, probing, admits)
    with undisturbed():
        for variant in case.variants:
            control = observe(CACHE_OFF[variant]) if path_of(variant) == "cached" else None
            observation = observe(variant)
            # An export is dear, so its control runs only when there is a failure to explain.
            if variant in CACHE_OFF and any(s.got.failure and not s.got.failure.refusal for s in observation.samples):
                control = observe(CACHE_OFF[variant])
            observation.control = observation.control or control
            # A first run also leaves guards behind, so before the cache is blamed, the control runs twice as well.
            if variant == "cached.warm" and observation.samples and _differs_in_earnest(observation):
                observation.control = observe("fake.warm")
        verdict.observations = [o for o in observed.values() if path_of(o.variant) in paths]
        for observation in verdict.observations:
            for name, oracle in ORACLES.items():
                if observation.samples and (not oracles or name in oracles):
                    verdict.findings += oracle(observation)
            # A refusal that the control does not share is a finding, and so a verdict.
            if any(f.variant == observation.variant and f.severity == Severity.SPECIALISES for f in verdict.findings):
                observation.inconclusive = None
    return verdict
