"""identity: SymNodes stay the ones they were, belong to this ShapeEnv, and can get a proxy."""

from collections.abc import Iterator

from shapefuzz.oracles.compare import Oracle, crashes, from_answer
from shapefuzz.oracles.execute.tracing import PAUSED_NODES, LiveTrace
from shapefuzz.oracles.finding import Finding, Severity
from shapefuzz.oracles.observation import Observation
from shapefuzz.oracles.properties import ARGS, TRACE, Property
from shapefuzz.oracles.readers.symbols import foreign_nodes, input_nodes
from shapefuzz.oracles.symbols.cache import against_control, paired_answers

FOREIGN_NODES = Property("foreign nodes", foreign_nodes)
INPUT_NODES = Property("input nodes", input_nodes, oracle="identity")


def ask(live: LiveTrace) -> None:
    live.ask(FOREIGN_NODES, TRACE)
    for address in () if live.observation.variant.makes_graph else live.plain_results():
        live.ask(INPUT_NODES, ARGS, address, subject=address)


def check(observation: Observation) -> Iterator[Finding]:
    yield from crashes("identity", observation)
    for off, on in paired_answers(observation, INPUT_NODES.name):
        if not set(off.value) <= set(on.value):
            yield against_control("identity", observation, off, on, "set(expected) <= set(actual)")
    for answer in observation.read(FOREIGN_NODES.name):
        if answer.value:
            yield from_answer("identity", observation, answer, 0, Severity.WRONG)
    for answer in observation.read(PAUSED_NODES):
        if answer.value:
            yield from_answer("identity", observation, answer, [], Severity.COSMETIC)


ORACLE = Oracle("identity", check, ask)
