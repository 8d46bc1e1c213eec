"""A Finding: what disagrees, and the comparison that shows it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from shapefuzz.oracles.facts.steps import StepFacts
from shapefuzz.oracles.failure import RaiseSite
from shapefuzz.oracles.properties import Address, Inputs, Query
from shapefuzz.strategies.case.syntax import is_arithmetic, op_in
from shapefuzz.strategies.model import Arguments, Case, path_of

DEATHS = ("segfault", "abort", "hang", "out of memory", "exit")


class Severity(StrEnum):
    """How bad a finding is. The worst comes first: wrong, crash, lenient, specialises, cosmetic."""

    WRONG = "wrong"
    CRASH = "crash"
    LENIENT = "lenient"
    SPECIALISES = "specialises"
    COSMETIC = "cosmetic"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)

    def may_reach(self, threshold: "Severity") -> bool:
        """Before triage, which may show that a crash in an inner layer gives users a wrong result."""
        return self.rank <= max(threshold.rank, Severity.CRASH.rank)


@dataclass(frozen=True)
class Side:
    """How a script gets one side of a comparison: run `stage` of `variant` at `call`, and evaluate `query`.

    The stage is `eager` or that of a Sample. `evaluate` is `backed` or `unbacked` where the answer holds
    symbols to put values in.
    """

    stage: str
    variant: str
    call: Arguments
    query: Query | Address | None = None
    earlier: tuple[Arguments, ...] = ()
    evaluate: str | None = None
    backward: bool = False


@dataclass(frozen=True)
class Comparison:
    """`expected` is a Side or the source of a literal. With `attempt`, the sides say whether they raise.

    `tolerances` holds `rtol` and `atol` where torch's own would pass wrong values. `seeded` sides need one seed.
    """

    expected: Side | str
    actual: Side
    holds: str = "expected == actual"
    attempt: bool = False
    tolerances: str = ""
    seeded: bool = False


@dataclass(frozen=True)
class Finding:
    """`message` is the normalised text of the exception, if there is one.

    An exception is `deliberate` if code outside torch raised it with `raise`, `assert` or `torch._check`.
    It is `general` if it comes from machinery that all ops share. `facts` are those of the case's steps; they are
    empty where the process has died.
    """

    oracle: str
    variant: str
    severity: Severity
    property_name: str
    step: str | None
    expected: str
    actual: str
    comparison: Comparison
    raise_site: RaiseSite | None = None
    message: str = ""
    detail: str = ""
    deliberate: bool = False
    general: bool = False
    facts: StepFacts = field(default_factory=dict, compare=False, repr=False)

    @property
    def path(self) -> str:
        return path_of(self.variant)

    @property
    def subject(self) -> Address | None:
        """The argument or result that differs, if the finding is about one."""
        query = self.comparison.actual.query
        address = query.arguments[0] if isinstance(query, Query) and query.arguments else query
        return address if isinstance(address, Address) else None

    def calls_of(self, case: Case) -> list[Arguments]:
        """The calls that it takes to show it, from the example on."""
        side = self.comparison.actual
        asked = side.query.arguments if isinstance(side.query, Query) else ()
        probes = [side.call, *(argument.call for argument in asked if isinstance(argument, Inputs))]
        return [*side.earlier, side.call] if side.earlier else list(dict.fromkeys([case.inputs, *probes]))

    def is_as_stated(self, stated: Mapping[str, str]) -> bool:
        """Whether this is the `finding` of a case file. Where that has no severity, any above cosmetic will do."""
        is_severe = self.severity == stated["severity"] if "severity" in stated else self.severity != Severity.COSMETIC
        return is_severe and self.oracle == stated.get("oracle", self.oracle)

    def placed_in(self, case: Case) -> "Finding":
        """In a reduced case, a failure that belongs to no one step is put down to the last."""
        return replace(self, step=self.step or case.steps[-1].name)

    def op(self, case: Case) -> str:
        """The op of the diverging step; empty if the finding is about no one step."""
        code = next((step.code for step in case.steps if step.name == self.step), None)
        return "" if code is None else "arithmetic" if is_arithmetic(code) else op_in(case, code)
