"""`check`: a function or nn.Module, on the given arguments and on variations of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from shapefuzz.checks.example import Example
from shapefuzz.checks.exploring import INPUT_EDITS, run_example, run_variations
from shapefuzz.checks.result import Result
from shapefuzz.checks.session import CheckExecutor, Session, example_count
from shapefuzz.oracles.finding import Finding, Severity
from shapefuzz.oracles.judge import Verdict, judge
from shapefuzz.strategies.case.source import externals
from shapefuzz.strategies.model import Arguments


def _dynamo_specialises_too(verdict: Verdict) -> bool:
    """Plain Python such as `math.sqrt(size)` specialises a size under FakeTensorMode, but not under Dynamo."""
    marked = judge(replace(verdict.case, variants=("compile.marked",), backend="eager", probes=()))
    failures = [sample.got.failure for observation in marked.observations for sample in observation.samples]
    return any(failure and failure.kind == "ConstraintViolationError" for failure in failures)


def _refine(verdict: Verdict, given: Arguments) -> None:
    def stands(finding: Finding) -> bool:
        if finding.property_name == "guards expression":  # About torch's caches, whatever the function.
            return False
        if finding.severity == Severity.LENIENT:
            # An input that we made up and that eager rejects says nothing about the user's function.
            return finding.oracle == "unbacked" or finding.comparison.actual.call == given
        if finding.path != "compile" and (finding.deliberate or finding.raise_site == "TypeError"):
            for observation in verdict.observations:
                if observation.variant.name == finding.variant:
                    observation.inconclusive = f"the function rejects symbolic input ({finding.detail})"
            return False
        return finding.property_name != "pinned" or _dynamo_specialises_too(verdict)

    verdict.findings = list(filter(stands, verdict.findings))


def check(
    fn: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    raise_exception: bool = True,
    seed: int | None = None,
    max_examples: int | None = None,
    backend: str = "aot_eager",
) -> Result:
    """Run `fn(*args, **kwargs)` through every path and oracle, and then `max_examples` variations of the call.

    Each finding names the first layer that diverges and the smallest input. With `raise_exception`, any above
    `cosmetic` raises an AssertionError. Raises NoVerdict if no path can take the function.
    """
    __tracebackhide__ = True
    example = Example()
    case = example.call_of(fn, args, kwargs)
    count = example_count(max_examples, share=0.3)
    key = f"check {getattr(fn, '__module__', '')}.{getattr(fn, '__qualname__', type(fn).__name__)}"
    session = Session(key, seed, backend, CheckExecutor(refine=lambda verdict: _refine(verdict, case.inputs)))
    with externals(example.names):
        run_example(session, case)
        run_variations(session, case, count, step=1, of_op=False)
        for unreduced, finding in session.worst_first():
            session.add(session.reduced(unreduced, finding, INPUT_EDITS))
    return session.conclude(raise_exception)
