"""`check_op` on the arguments that a user's Hypothesis strategy draws."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import hypothesis
import torch
from hypothesis.strategies import SearchStrategy

from shapefuzz.checks.example import Example
from shapefuzz.checks.op.exploring import ALL_PATHS, eager_refusal
from shapefuzz.checks.op.schema import ALIAS_ERROR
from shapefuzz.checks.session import Session
from shapefuzz.oracles.finding import Finding, Severity
from shapefuzz.oracles.signature import Signature
from shapefuzz.reports.report import Report
from shapefuzz.strategies.case.source import externals
from shapefuzz.strategies.model import Case, tensors_of


class _StillFails(Exception):
    """Has Hypothesis shrink the arguments."""


@dataclass
class Drawing:
    session: Session
    callee: str
    strategy: SearchStrategy[Any]
    kwargs: Mapping[str, Any] | None
    count: int

    def _case(self, args: Any, names: dict[str, object]) -> Case:
        return Example(names).case(self.callee, (args,) if torch.is_tensor(args) else args, self.kwargs)

    def _for_each(self, test: Callable[[Any], None]) -> None:
        """The seed makes every use draw the same arguments."""

        @hypothesis.seed(self.session.result.seed)
        @hypothesis.settings(
            max_examples=self.count,
            database=None,
            deadline=None,
            phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
            suppress_health_check=list(hypothesis.HealthCheck),
            verbosity=hypothesis.Verbosity.quiet,
        )
        @hypothesis.given(self.strategy)
        def draw(args: Any) -> None:
            test(args)

        draw()

    def run(self) -> dict[str, object]:
        """Judge what the strategy draws, smallest first. Returns the names that those cases refer to."""
        drawn: list[Case] = []
        names: dict[str, object] = {}
        self._for_each(lambda args: drawn.append(self._case(args, names)))
        with externals(names):
            refusals = {case: eager_refusal(self.session, case) for case in drawn}
            valid = [case for case, refusal in refusals.items() if not refusal or ALIAS_ERROR.search(refusal)]
            valid.sort(key=lambda case: sum(math.prod(spec.sizes) for spec in tensors_of(case.inputs)))
            if not valid:
                self.session.reasons["real"] = f"it rejects every example: {refusals[drawn[0]]}"
            for case in valid:
                self.session.run(case, ALL_PATHS if case is valid[-1] else ("fake.symbolic",))
        return names

    def shrunk(self, case: Case, finding: Finding) -> Report:
        """Hypothesis does the shrinking, since only the strategy knows which arguments are valid."""
        signature = Signature.of(case, finding)
        smallest: tuple[Case, Finding, dict[str, object]] = (case, finding, {})

        def passes(args: Any) -> None:
            nonlocal smallest
            names: dict[str, object] = {}
            other = replace(self._case(args, names), variants=(finding.variant,), backend=case.backend)
            with externals(names):
                findings = self.session.executor.verdict(other, probing=False).findings
            for found in findings:
                if Signature.of(other, found) == signature:
                    smallest = (other, found, names)
                    raise _StillFails

        if finding.severity != Severity.COSMETIC:
            with suppress(_StillFails, hypothesis.errors.Flaky):
                self._for_each(passes)
        with externals(smallest[2]):
            return self.session.reduced(smallest[0], smallest[1], edits=())
