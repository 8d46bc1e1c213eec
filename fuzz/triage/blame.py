"""From a sighting to a minimal case: reduce it, and blame the first step and the lowest path."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from shapefuzz.oracles.finding import Finding, Severity
from shapefuzz.oracles.judge import undisturbed
from shapefuzz.oracles.paths.guard_origins import traced_expression, traced_guards
from shapefuzz.oracles.paths.variants import is_symbolic
from shapefuzz.oracles.signature import whatever_the_op
from shapefuzz.process.executor import Examiner, is_compiled
from shapefuzz.reports.report import Report
from shapefuzz.reports.reproducer import DEATHS
from shapefuzz.strategies.generate.ops.table import PLAINEST_OPS
from shapefuzz.strategies.model import ALL_VARIANTS, Case, path_of
from shapefuzz.triage.program_edits import arithmetic_parts, only_what_feeds, renumbered
from shapefuzz.triage.reduce import EDITS, Edit, minimise

# The variants that blame tries; the others differ from these only in how inputs arrive.
_PLAIN_VARIANTS = (
    "fake.static", "fake.symbolic", "cached.static", "cached.cold", "cached.warm", "proxy.real", "proxy.symbolic",
    "proxy.pre_dispatch", "compile.static", "compile.dynamic", "export.nonstrict",
)  # fmt: skip


@dataclass(frozen=True)
class Symptom:
    """What has to stay the same, while a case is reduced, for it to be the same bug."""

    oracle: str
    path: str
    aspect: str
    severity: Severity
    op: str
    cause: str
    gist: str

    @classmethod
    def of(cls, case: Case, finding: Finding) -> "Symptom":
        f = finding
        return cls(f.oracle, f.path, f.aspect, f.severity, f.op(case), f.cause, f.gist)

    def shown_by(self, case: Case, finding: Finding) -> bool:
        other = Symptom.of(case, finding)
        if self.aspect in DEATHS:
            return other.aspect == self.aspect and self.path in ("", other.path)
        # An exception is known by where it comes from, whichever op leads there.
        same_op = bool(self.cause) or whatever_the_op(case, finding) or other.op in (self.op, *PLAINEST_OPS)
        return same_op and replace(other, op=self.op) == self


class Reduction:
    """A case and its finding, on their way to being minimal."""

    def __init__(self, case: Case, finding: Finding, examine: Examiner, edits: Sequence[Edit] = EDITS) -> None:
        self.case, self.finding, self.examine, self.edits = case, finding, examine, edits
        self._examined = lru_cache(64)(examine)

    @property
    def probing(self) -> bool:
        """Whether the finding takes more than the example to show."""
        side = self.finding.comparison.actual
        return side.call != self.case.inputs or (side.reading.startswith("accepts(") and "inputs()" not in side.reading)

    def adopt(self, case: Case, wanted: Callable[[Finding], bool] | None = None) -> bool:
        """Move on to `case` if it has a wanted finding: by default, one with the same symptom."""
        symptom = Symptom.of(self.case, self.finding)
        for finding in self._examined(case, self.probing).findings:
            if wanted(finding) if wanted else symptom.shown_by(case, finding):
                self.case, self.finding = case, finding
                return True
        return False

    def run(self, is_repeat: Callable[[], bool] = lambda: False) -> None:
        """It stops early once `is_repeat` says that the case has come to a finding that there is already."""
        with undisturbed():
            if self.finding.variant in ALL_VARIANTS and self.case.variants != (self.finding.variant,):
                self.adopt(replace(self.case, variants=(self.finding.variant,)))
            if self.finding.step:
                self.adopt(only_what_feeds(self.case, self.finding.step))
            self._blame_lowest_path()
            for compiling_budget in (32, 12, 8):
                budget = 12 if self.finding.aspect == "hang" else compiling_budget if is_compiled(self.case) else 250
                minimise(self.case, self.adopt, budget, self.edits, is_repeat)
                if is_repeat():
                    return
                if not (self._blame_lowest_path() or self._blame_first_step() or self._blame_part()):
                    break
            self._tidy()

    def _lower_variants(self) -> list[str]:
        limit = ALL_VARIANTS.index(self.finding.variant) if self.finding.variant in ALL_VARIANTS else 0
        return [v for v in ALL_VARIANTS[:limit] if v in _PLAIN_VARIANTS and path_of(v) in self.examine.paths]

    def _blame_lowest_path(self) -> bool:
        """Look for the same divergence with the probe as the example, and on lower variants."""
        case, mine = self.case, self.finding

        def same(other: Finding) -> bool:
            # A guard is not at fault where the trace is wrong at its own example.
            oracle = other.oracle == mine.oracle or (mine.oracle in ("guards", "values") and other.oracle != "cache")
            kind = (other.aspect, other.severity, other.gist) == (mine.aspect, mine.severity, mine.gist)
            return oracle and kind and mine.step in (other.step, None)

        if mine.comparison.actual.call != case.inputs:
            probe = case.with_calls([mine.comparison.actual.call])
            self.adopt(probe, lambda other: same(other) and other.comparison.actual.call == probe.inputs)
        for variant in self._lower_variants():
            if self.adopt(replace(self.case, variants=(variant,)), same):
                break
        return self.case is not case

    def _blame_first_step(self) -> bool:
        """An earlier step that could not be cut away, and that diverges itself, is the cause."""
        steps = self.case.steps
        names = [step.name for step in steps]
        earlier = steps[: names.index(self.finding.step) if self.finding.step in names else -1]
        outputs = tuple(step.name for step in earlier if step.returnable)
        if not outputs or self.finding.aspect in DEATHS:
            return False
        variants = [v for v in self._lower_variants() if v in ("fake.static", "fake.symbolic")]
        return any(
            self.adopt(
                replace(self.case, steps=earlier, outputs=outputs, variants=(variant,)),
                lambda other: other.severity == Severity.WRONG,
            )
            for variant in (*variants, *self.case.variants)
        )

    def _blame_part(self) -> bool:
        """Arithmetic inside the diverging step that is wrong by itself is the cause."""
        if self.finding.aspect in DEATHS or "fake" not in self.examine.paths:
            return False
        return any(
            self.adopt(replace(part, variants=("fake.symbolic",)), lambda other: other.severity == Severity.WRONG)
            for part in arithmetic_parts(self.case, self.finding.step)
        )

    def _tidy(self) -> None:
        case, side = self.case, self.finding.comparison.actual
        if not side.earlier:
            case = case.with_calls(list(dict.fromkeys([case.inputs, side.call])))
        if self.edits is EDITS:
            case = renumbered(case if is_compiled(case) else replace(case, backend=Case.backend))
        self.adopt(case)
        # Several oracles may see the one fault; the first of them names it.
        mine = (self.finding.step, self.finding.aspect, self.finding.severity, self.finding.variant)
        first = self._examined(self.case, False).first
        rivals = [f for f in first if (f.step, f.aspect, f.severity, f.variant) == mine]
        self.finding = rivals[0] if rivals else self.finding

    def explained(self, report: Report) -> Report:
        """With the guards, if they matter, and what each lower path makes of the case."""
        case, finding = self.case, self.finding
        if finding.aspect in DEATHS:
            return report
        guards: Sequence[str] = ()
        if finding.oracle in ("guards", "specialisation") or self.probing:
            if is_compiled(case):
                guards = self._examined(case, False).guards
            elif is_symbolic(finding.variant):
                with undisturbed():
                    guards = traced_guards(case)
        if finding.aspect in ("size", "stride", "value") and finding.comparison.actual.stage == "trace":
            with undisturbed():
                report = replace(report, detail=traced_expression(case, finding.comparison.actual.reading))
        one_per_path = {path_of(v): v for v in self._lower_variants() if path_of(v) != finding.path}
        paths = [(variant, self._outcome_on(variant)) for variant in one_per_path.values()]
        paths = [("real", finding.expected if finding.comparison.attempt else "is the reference"), *paths]
        return replace(report, guards=tuple(guards[-8:]), paths=(*paths, (finding.variant, finding.actual)))

    def _outcome_on(self, variant: str) -> str:
        examined = self._examined(replace(self.case, variants=(variant,)), False)
        found = [f for f in examined.findings if f.variant == variant and f.severity != Severity.COSMETIC]
        if variant in examined.inconclusive:
            return f"is inconclusive ({examined.inconclusive[variant]})"
        return f"diverges too ({found[0].aspect}: {found[0].actual})" if found else "agrees"
