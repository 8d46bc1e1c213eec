"""sources: symbols have Sources that give their values, and the fake mode detected is the one in use."""

from collections.abc import Iterator

import torch

from shapefuzz.oracles.compare import Oracle, crashes, from_answer
from shapefuzz.oracles.execute.tracing import LiveTrace
from shapefuzz.oracles.finding import Finding, Severity
from shapefuzz.oracles.observation import Observation
from shapefuzz.oracles.properties import ARGS, TRACE, Inputs, Property
from shapefuzz.oracles.readers.symbols import wrong_sources
from shapefuzz.strategies.model import tensors_of

WRONG_SOURCES = Property("sources", wrong_sources)
FAKE_MODE = Property(
    "fake mode",
    lambda args, trace: torch._guards.detect_fake_mode(args) is trace.mode,
    "torch._guards.detect_fake_mode({}) is {}.mode",
)


def ask(live: LiveTrace) -> None:
    live.ask(WRONG_SOURCES, TRACE, Inputs(live.case.inputs))
    # Not every release looks inside subclasses for the mode, and finding none is no wrong answer.
    if any(not spec.wrappers for spec in tensors_of(live.case.inputs)):
        live.ask(FAKE_MODE, ARGS, TRACE)


def check(observation: Observation) -> Iterator[Finding]:
    yield from crashes("sources", observation)
    for property_name, expected in ((WRONG_SOURCES.name, []), (FAKE_MODE.name, True)):
        for answer in observation.read(property_name):
            if answer.value != expected:
                yield from_answer("sources", observation, answer, expected, Severity.WRONG)


ORACLE = Oracle("sources", check, ask)
