"""What every check shares: its seed, the number of examples, and how it ends."""

import random
import sys
import zlib
from collections.abc import Sequence

import hypothesis

from shapefuzz.checks.result import NoVerdict, Result
from shapefuzz.process.canary import require_working
from shapefuzz.strategies.errors import UsageError


def example_count(max_examples: int | None, share: float) -> int:
    """By default, a share of what the Hypothesis profile in force allows."""
    if max_examples is not None and (not isinstance(max_examples, int) or max_examples < 1):
        raise UsageError(f"max_examples must be 1 or more, not {max_examples!r}")
    return max_examples or max(1, round(share * hypothesis.settings().max_examples))


def require_compiling(backend: str | None = None) -> None:
    """A machine that cannot compile says nothing about the code under check, or about torch."""
    try:
        require_working(["compile.automatic"], backend)
    except UsageError as error:
        raise NoVerdict(str(error)) from None


class CheckRun:
    """One call of a check. `key` names it in Hypothesis' example database, which keeps the seed that failed."""

    def __init__(self, key: str, seed: int | None) -> None:
        if seed is not None and type(seed) is not int:
            raise UsageError(f"seed must be an int, not {seed!r}")
        self.key = f"shapefuzz {key}".encode()
        self.database = hypothesis.settings().database if seed is None else None
        self.result = Result(self._choose_seed() if seed is None else seed)
        self.rng = random.Random(self.result.seed)
        self.reached: set[str] = set()
        self.reasons: dict[str, str] = {}
        # What was asked for and not done. With any of it, there may be findings but no pass.
        self.undone: list[str] = []

    def _choose_seed(self) -> int:
        stored = [value for value in (self.database.fetch(self.key) if self.database else ()) if value.isdigit()]
        if stored or hypothesis.settings().derandomize:
            return int(min(stored, default=b"0"))
        # pytest-randomly seeds `random` before each test. Looking at its state follows that, and draws nothing.
        return zlib.crc32(repr(random.getstate()).encode())

    def conclude(self, raise_exception: bool, required: Sequence[str] = ()) -> Result:
        """`required` has the variants that the user asked for, so that the others cannot pass in their place."""
        __tracebackhide__ = True
        result = self.result
        result.inconclusive = {variant: why for variant, why in self.reasons.items() if variant not in self.reached}
        if not self.reached and not result.findings:
            reasons = "; ".join(f"{variant}: {why}" for variant, why in result.inconclusive.items())
            raise NoVerdict(f"no path reached a verdict ({reasons})")
        for variant in required:
            if variant not in self.reached and not result.failures:
                raise NoVerdict(f"{variant} reached no verdict: {self.reasons.get(variant)}")
        if self.undone and not result.failures:
            raise NoVerdict("\n".join([*self.undone, str(result)]))
        result.notes += self.undone
        for reports in (result.findings, result.upstream):
            reports.sort(key=lambda report: report.severity.rank)
        if self.database:
            (self.database.save if result.failures else self.database.delete)(self.key, str(result.seed).encode())
        if raise_exception and result.failures:
            raise AssertionError(str(result))
        if raise_exception:
            print(result, file=sys.stderr)
        return result
