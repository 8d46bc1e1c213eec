"""From an unreduced finding to a minimal case: reduce it, and blame the first step and the lowest path."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

from shapefuzz.oracles.finding import DEATHS, Finding, Severity
from shapefuzz.oracles.judge import quietly
from shapefuzz.oracles.paths.registry import BY_NAME
from shapefuzz.oracles.properties import Inputs, Query
from shapefuzz.oracles.signature import Signature
from shapefuzz.process.executor import Executor, is_compiled
from shapefuzz.reports.report import Report
from shapefuzz.strategies.generate.joining import renumbered
from shapefuzz.strategies.model import ALL_VARIANTS, Case, path_of
from shapefuzz.triage.edits.inputs import without_unused_values
from shapefuzz.triage.edits.programs import arithmetic_parts, drop_programs, only_what_feeds
from shapefuzz.triage.explain import traced_expression, traced_guards
from shapefuzz.triage.reduce import EDITS, EVALUATING_EDITS, Edit, minimise


class Reduction:
    """A case and its finding, on their way to being minimal. After the monotonic `deadline` they stay as they are."""

    def __init__(self, case: Case, finding: Finding, executor: Executor, edits: Sequence[Edit] = EDITS) -> None:
        self.case, self.finding, self.executor, self.edits = case, finding, executor, edits
        self._judged = lru_cache(64)(executor)
        self.deadline, self.cut_short = math.inf, False

    @property
    def probing(self) -> bool:
        """Whether the finding takes more than the example to show."""
        side = self.finding.comparison.actual
        asked = side.query.arguments if isinstance(side.query, Query) else ()
        return any(call != self.case.inputs for call in (side.call, *(a.call for a in asked if isinstance(a, Inputs))))

    def adopt(self, case: Case, wanted: Callable[[Finding], bool] | None = None) -> bool:
        """Move on to `case` if it has a wanted finding: by default, one with the same signature."""
        if time.monotonic() > self.deadline:
            self.cut_short = True
            return False
        signature = Signature.of(self.case, self.finding)
        for finding in self._judged(case, self.probing).findings:
            if wanted(finding) if wanted else signature.kept_by(Signature.of(case, finding)):
                self.case, self.finding = case, finding
                return True
        return False

    def run(self, is_repeat: Callable[[], bool] = lambda: False) -> None:
        """It stops early once `is_repeat` says that the case has come to a finding that there is already."""
        with quietly():
            if self.finding.variant in ALL_VARIANTS and self.case.variants != (self.finding.variant,):
                self.adopt(replace(self.case, variants=(self.finding.variant,)))
            if self.finding.step:
                self.adopt(only_what_feeds(self.case, self.finding.step))
            while is_compiled(self.case) and any(map(self.adopt, drop_programs(self.case))):
                pass
            self._blame_lowest_path()
            dies_in_eager = self.finding.property_name in DEATHS and self.finding.path == "real"
            edits = [edit for edit in self.edits if not (dies_in_eager and edit in EVALUATING_EDITS)]
            for compiling_budget in (32, 12, 8):
                budget = (
                    12 if self.finding.property_name == "hang" else compiling_budget if is_compiled(self.case) else 250
                )
                minimise(self.case, self.adopt, budget, edits, is_repeat)
                if is_repeat():
                    return
                if not (self._blame_lowest_path() or self._blame_first_step() or self._blame_part()):
                    break
            self._tidy()

    def _lower_variants(self) -> list[str]:
        limit = ALL_VARIANTS.index(self.finding.variant) if self.finding.variant in ALL_VARIANTS else 0
        return [v for v in ALL_VARIANTS[:limit] if BY_NAME[v].tried_in_blame and path_of(v) in self.executor.paths]

    def _on(self, variant: str) -> Case:
        """A variant with a backend of its own includes AOTAutograd, so a lower one is tried with that too."""
        has_own_backend = self.finding.variant in BY_NAME and BY_NAME[self.finding.variant].backend
        return replace(self.case, variants=(variant,), backend=Case.backend if has_own_backend else self.case.backend)

    def _blame_lowest_path(self) -> bool:
        """Look for the same divergence with the probe as the example, and on lower variants."""
        case, mine = self.case, self.finding

        def same(other: Finding) -> bool:
            # If the probe also fails when it is traced itself, the bug is in the op and not in a missing guard.
            oracle = other.oracle == mine.oracle or (mine.oracle in ("guards", "values") and other.oracle != "cache")
            kind = (other.property_name, other.severity, other.message) == (
                mine.property_name,
                mine.severity,
                mine.message,
            )
            return oracle and kind and mine.step in (other.step, None)

        if mine.comparison.actual.call != case.inputs:
            probe = case.with_calls([mine.comparison.actual.call])
            self.adopt(probe, lambda other: same(other) and other.comparison.actual.call == probe.inputs)
        for variant in self._lower_variants():
            if self.adopt(self._on(variant), same):
                break
        return self.case is not case

    def _blame_first_step(self) -> bool:
        """An earlier step that could not be cut away, and that diverges itself, is the cause."""
        earlier = self.case.first_steps(self.case.steps_before(self.finding.step) if self.finding.step else -1)
        if not earlier.outputs or self.finding.property_name in DEATHS:
            return False
        variants = [v for v in self._lower_variants() if v in ("fake.static", "fake.symbolic")]
        return any(
            self.adopt(replace(earlier, variants=(variant,)), lambda other: other.severity == Severity.WRONG)
            for variant in (*variants, *self.case.variants)
        )

    def _blame_part(self) -> bool:
        """Arithmetic inside the diverging step that is wrong by itself is the cause."""
        if self.finding.property_name in DEATHS or "fake" not in self.executor.paths:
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
        if self.edits is EDITS:
            self.adopt(without_unused_values(self.case))
        # Several oracles may see the one fault; the first of them names it.
        mine = (self.finding.step, self.finding.property_name, self.finding.severity, self.finding.variant)
        first = self._judged(self.case, False).first
        rivals = [f for f in first if (f.step, f.property_name, f.severity, f.variant) == mine]
        self.finding = rivals[0] if rivals else self.finding

    def explained(self, report: Report) -> Report:
        """With the guards, if they matter, and what each lower path makes of the case."""
        case, finding = self.case, self.finding
        if finding.property_name in DEATHS:
            return report
        guards: Sequence[str] = ()
        if finding.oracle in ("guards", "specialisation") or self.probing:
            if is_compiled(case):
                guards = self._judged(case, False).guards
            elif BY_NAME[finding.variant].symbolic:
                with quietly():
                    guards = traced_guards(case)
        if finding.property_name in ("size", "stride", "value") and finding.comparison.actual.stage == "trace":
            with quietly():
                report = replace(report, detail=traced_expression(case, finding))
        one_per_path = {path_of(v): v for v in self._lower_variants() if path_of(v) != finding.path}
        paths = [(variant, self._outcome_on(variant)) for variant in one_per_path.values()]
        paths = [("real", finding.expected if finding.comparison.attempt else "is the reference"), *paths]
        return replace(report, guards=tuple(guards[-8:]), paths=(*paths, (finding.variant, finding.actual)))

    def _outcome_on(self, variant: str) -> str:
        judged = self._judged(self._on(variant), False)
        found = [f for f in judged.findings if f.variant == variant and f.severity != Severity.COSMETIC]
        if variant in judged.inconclusive:
            return f"is inconclusive ({judged.inconclusive[variant]})"
        return f"diverges too ({found[0].property_name}: {found[0].actual})" if found else "agrees"
