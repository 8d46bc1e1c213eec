"""From an unreduced finding to a minimal case: reduce it, and blame the first step and the lowest path."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from shapefuzz.oracles.facts.steps import Facts, facts_of
from shapefuzz.oracles.finding import DEATHS, Finding, Severity
from shapefuzz.oracles.judge import quietly
from shapefuzz.oracles.paths.registry import BY_NAME
from shapefuzz.oracles.properties import GRADIENTS, PropertyName
from shapefuzz.oracles.signature import Signature
from shapefuzz.oracles.traits import traits_of
from shapefuzz.process.executor import Executor, is_compiled
from shapefuzz.strategies.availability import generates_code
from shapefuzz.strategies.case.syntax import PYTHON
from shapefuzz.strategies.generate.joining import renumbered
from shapefuzz.strategies.model import ALL_VARIANTS, Case, path_of
from shapefuzz.triage.edits.inputs import without_unused_values
from shapefuzz.triage.edits.programs import arithmetic_parts, halve, only_what_feeds, plainer_ops
from shapefuzz.triage.edits.triggers import without
from shapefuzz.triage.reduce import EDITS, EVALUATING_EDITS, Edit, minimise

_MOST_WAYS_TO_REMOVE = 12


def is_kept(before: Signature, after: Signature) -> bool:
    """Whether a changed case still shows the bug. Edits take traits away, and may put a plainer op in."""
    # An exception is known by where it comes from, and a gradient may be wrong from an earlier step on.
    in_any_op = bool(before.raise_site) or before.property_name in DEATHS or before.property_name.startswith("gradient")
    op = after.op if in_any_op or after.is_of_any_op else before.op
    return replace(before, op=op, traits=(), any_op=False).covers(after) and after.op == op


class Reduction:
    """A case and its finding, on their way to being minimal. Nothing is reduced after the monotonic `deadline`."""

    def __init__(self, case: Case, finding: Finding, executor: Executor, edits: Sequence[Edit] = EDITS) -> None:
        self.case, self.finding, self.executor = case, finding, executor
        dies_in_eager = finding.property_name in DEATHS and finding.path == "real"
        self.edits = [edit for edit in edits if not (dies_in_eager and edit in EVALUATING_EDITS)]
        self.may_rename = edits is EDITS
        self.judged = lru_cache(128)(executor)
        self.deadline, self.cut_short = math.inf, False

    @property
    def signature(self) -> Signature:
        return Signature.of(self.case, self.finding)

    @property
    def probing(self) -> bool:
        """Whether the finding takes more than the example to show."""
        return any(call != self.case.inputs for call in self.finding.calls_of(self.case))

    def adopt(self, case: Case, wanted: Callable[[Finding], bool] | None = None) -> bool:
        """Move on to `case` if it has a wanted finding: by default, one of the same bug."""
        signature = self.signature
        for finding in self.judged(case, self.probing).findings if case.steps else ():
            if wanted(finding) if wanted else is_kept(signature, Signature.of(case, finding)):
                self.case, self.finding = case, finding
                return True
        return False

    def _is_late(self) -> bool:
        self.cut_short |= time.monotonic() > self.deadline
        return self.cut_short

    def _adopt_in_time(self, case: Case) -> bool:
        return not self._is_late() and self.adopt(case)

    def needs(self, trait: str) -> bool | None:
        """Whether the finding goes without the trait. If it stays, so does the change. None if that cannot be tried."""
        finding, is_death = self.finding, self.finding.property_name in DEATHS
        if is_death and finding.path == "real" and trait.startswith(("after ", "argument ", "nests ")):
            return None  # These edits would run eager in this process.
        case = self._with_only_its_calls()
        writers = {name for name, step in finding.facts.items() if step.writes}
        with quietly():
            for changed in islice(without(case, trait, finding.step, writers), _MOST_WAYS_TO_REMOVE):
                if changed == case or not changed.steps or not (is_death or self._may_stand_in(changed, trait)):
                    continue
                judged = self.judged(changed, self.probing)
                if self.adopt(changed):
                    return False
                if not (judged.inconclusive or judged.eager_failure or judged.uncompared):
                    return True
        return None

    def _may_stand_in(self, changed: Case, trait: str) -> bool:
        """Whether it lacks the trait, keeps the step that diverges, and runs in eager."""
        if not self.executor.admits(changed, changed.calls[-1]):
            return False
        facts = facts_of(changed, changed.calls[-1])
        if (self.finding.step or changed.steps[0].name) not in facts or any(step.raises for step in facts.values()):
            return False
        return trait in ("later call", "dynamic") or trait not in traits_of(changed, replace(self.finding, facts=facts))

    def shows_with_plainest_op(self) -> bool:
        with quietly():
            return any(map(self.adopt, islice(plainer_ops(self.case, self.finding.step), 3)))

    def narrow(self) -> bool:
        """Leave out the variants, programs and steps that have no part in the finding."""
        if self.finding.variant in ALL_VARIANTS and self.case.variants != (self.finding.variant,):
            self.adopt(replace(self.case, variants=(self.finding.variant,)))
        subject, step = self.finding.subject, self.finding.step
        if subject and subject.step == GRADIENTS:
            self._blame_first_gradient()
        elif step and (sliced := only_what_feeds(self.case, step, self.finding.facts)) != self.case:
            self.adopt(sliced)
        while is_compiled(self.case) and any(map(self.adopt, self._halves())):
            pass
        return True

    def _halves(self) -> Iterator[Case]:
        return (half for half in halve(self.case, self.finding.facts) if len(half.steps) < len(self.case.steps))

    def _blame_first_gradient(self) -> None:
        """The first step whose result, returned alone, has a wrong gradient."""
        facts, case = self.finding.facts, self.case
        steps = [step for step in case.steps if step.returnable and facts.get(step.name, Facts()).differentiable]
        alone = (only_what_feeds(replace(case, outputs=(step.name,)), step.name, facts) for step in steps)
        if len(steps) > 1:
            any(map(self.adopt, alone))

    def run(self, until: Callable[[], bool] = lambda: False) -> bool:
        """Returns whether it came to its end, which it does not once `until` holds."""
        with quietly():
            for compiling_budget in (32, 12, 8):
                is_cheap = not is_compiled(self.case) or self.finding.op(self.case) == PYTHON
                budget = 250 if is_cheap and not generates_code(self.case) else compiling_budget
                budget //= 4 if self.finding.path == "aoti" else 1  # Each try builds a whole package.
                budget = 12 if self.finding.property_name == PropertyName.HANG else budget
                minimise(self.case, self._adopt_in_time, budget, self.edits, until, not generates_code(self.case))
                if until():
                    return False
                blames = self.blame_example, self.blame_lowest_path, self._blame_first_step, self._blame_part
                if self._is_late() or not any(blame() for blame in blames):
                    break
            self._tidy()
        return True

    def lower_variants(self) -> list[str]:
        limit = ALL_VARIANTS.index(self.finding.variant) if self.finding.variant in ALL_VARIANTS else 0
        return [v for v in ALL_VARIANTS[:limit] if BY_NAME[v].tried_in_blame and path_of(v) in self.executor.paths]

    def on(self, variant: str) -> Case:
        """A variant with a backend of its own includes AOTAutograd, so a lower one is tried with that too."""
        has_own_backend = self.finding.variant in BY_NAME and BY_NAME[self.finding.variant].backend
        return replace(self.case, variants=(variant,), backend=Case.backend if has_own_backend else self.case.backend)

    def _is_the_same_elsewhere(self, other: Finding) -> bool:
        """On another path or at another input, it may be raised in another place, or be another oracle's to see."""
        mine, theirs = self.signature, Signature.of(self.case, other)
        oracle = other.oracle if mine.oracle in ("guards", "values") and other.oracle != "cache" else mine.oracle
        moved = replace(mine, oracle=oracle, path=other.path, raise_site=other.raise_site, traits=(), any_op=True)
        return moved.covers(theirs) and self.finding.step in (other.step, None)

    def blame_example(self) -> bool:
        """If the probe also fails when it is traced itself, the bug is in the op and not in a missing guard."""
        call = self.finding.comparison.actual.call
        return call != self.case.inputs and self.adopt(
            self.case.with_calls([call]),
            lambda other: self._is_the_same_elsewhere(other) and other.comparison.actual.call == call,
        )

    def blame_lowest_path(self) -> bool:
        return any(self.adopt(self.on(variant), self._is_the_same_elsewhere) for variant in self.lower_variants())

    def _blame_first_step(self) -> bool:
        """An earlier step that could not be cut away, and that diverges itself, is the cause."""
        earlier = self.case.first_steps(self.case.steps_before(self.finding.step) if self.finding.step else -1)
        if not earlier.outputs or self.finding.property_name in DEATHS:
            return False
        variants = [v for v in self.lower_variants() if v in ("fake.static", "fake.symbolic")]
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

    def _with_only_its_calls(self) -> Case:
        return self.case.with_calls(self.finding.calls_of(self.case))

    def _tidy(self) -> None:
        case = self.case if self.finding.comparison.actual.earlier else self._with_only_its_calls()
        if self.may_rename:
            case = renumbered(case if is_compiled(case) else replace(case, backend=Case.backend))
        if not (self.may_rename and self.adopt(without_unused_values(case))):
            self.adopt(case)
        # Several oracles may see the one fault; the first of them names it.
        mine = (self.finding.step, self.finding.property_name, self.finding.severity, self.finding.variant)
        first = self.judged(self.case, False).first
        rivals = [f for f in first if (f.step, f.property_name, f.severity, f.variant) == mine]
        self.finding = rivals[0] if rivals else self.finding
