"""specialisation: no dim is pinned, and nothing recompiles, where a control shows no need."""

from collections.abc import Iterator
from dataclasses import replace

from shapefuzz.oracles.compare import from_crash, from_reading, side_of
from shapefuzz.oracles.finding import Comparison, Finding, Severity
from shapefuzz.oracles.observation import Observation
from shapefuzz.strategies.generate.probes import grown
from shapefuzz.strategies.model import Arguments, path_of


def _same_regime(earlier: Arguments, later: Arguments) -> bool:
    """Sizes that are large and grow by a multiple of 12 shard and pack alike, so they need no new graph."""
    small = any(1 < size < 6 for spec in earlier for size in getattr(spec, "sizes", ()) if earlier != later)
    return not small and any(later == grown(earlier, by) for by in (12, 24, 36))


def check(observation: Observation) -> Iterator[Finding]:
    for reading in observation.read("pinned"):
        finding = from_reading("specialisation", observation, reading, "a symbol", Severity.SPECIALISES)
        yield replace(finding, detail="A dynamic dim has become a constant, though eager takes other sizes.")
    control = observation.control
    if not control or path_of(observation.variant) != "compile":
        return
    counts = zip(observation.read("compilations"), control.read("compilations"), strict=False)
    before = plain_before = 0
    for sample, plain, (count, plain_count) in zip(observation.samples, control.samples, counts, strict=False):
        if plain.got.failure or sample.real.failure:
            return
        sides = side_of(control, plain, count.expression), side_of(observation, sample, count.expression)
        failure = sample.got.failure
        if failure and failure.kind == "ConstraintViolationError" and "specialized" in failure.message:
            finding = from_crash("specialisation", observation, sides[1], failure, sides[0])
            yield replace(finding, severity=Severity.SPECIALISES)
        needless = plain_count.value == plain_before and any(_same_regime(e, sample.call) for e in sample.earlier)
        if needless and not failure and count.value > before:
            yield Finding(
                "specialisation", observation.variant, Severity.SPECIALISES, "compilations", None,
                str(plain_count.value), str(count.value), Comparison(*sides, holds=f"actual <= {before}"),
                detail="The last call compiles again, where plain tensors reuse the graph.",
            )  # fmt: skip
        before, plain_before = count.value, plain_count.value
