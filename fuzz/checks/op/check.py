"""`check_op`: a custom op's fake kernel and schema against its real kernel."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from hypothesis.strategies import SearchStrategy

from shapefuzz.checks.constraints import Constraints
from shapefuzz.checks.example import Example
from shapefuzz.checks.op.backward import WRONG_BACKWARD, wrong_backward
from shapefuzz.checks.op.drawing import Drawing
from shapefuzz.checks.op.exploring import INPUT_EDITS, run_example, run_variations
from shapefuzz.checks.op.schema import undeclared
from shapefuzz.checks.op.surviving import survive
from shapefuzz.checks.result import Result
from shapefuzz.checks.run import example_count
from shapefuzz.checks.session import CheckExecutor, Session
from shapefuzz.oracles.execute.eager import fresh_inputs
from shapefuzz.oracles.finding import Finding, Severity
from shapefuzz.oracles.judge import Verdict, quietly
from shapefuzz.oracles.properties import PropertyName
from shapefuzz.reports.report import Report
from shapefuzz.strategies.case.source import externals, namespace
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.model import Arguments, Case, needs_gradients, tensors_of


def _overload(op: Any) -> Any:
    op = getattr(op, "_opoverload", op)
    if isinstance(op, torch._ops.OpOverloadPacket):
        if len(op.overloads()) != 1:
            raise UsageError(f"{op} has several overloads; name one, as in torch.ops.{op}.{op.overloads()[0]}")
        op = getattr(op, op.overloads()[0])
    if not isinstance(op, torch._ops.OpOverload):
        raise UsageError(f"{op!r} is not an operator; pass torch.ops.namespace.name, or use check for a function")
    return op


def _symmetric_inputs(call: Arguments) -> frozenset[str]:
    pairs = zip(call, fresh_inputs(call), strict=True)
    square = {spec.name: x for spec, x in pairs if torch.is_tensor(x) and x.dim() > 1 and x.size(-1) == x.size(-2)}
    return frozenset(name for name, x in square.items() if x.requires_grad and x.allclose(x.mT))


class _Rules:
    """What counts against an op. `example` is None where the user's own strategy draws the inputs."""

    def __init__(self, op: Any, constraints: Constraints, example: Case | None) -> None:
        self.op, self.constraints, self.example = op, constraints, example
        self.callee = f"torch.ops.{op}"

    def admits(self, case: Case, call: Arguments) -> bool:
        if self.example and (call, case.steps) == (self.example.inputs, self.example.steps):
            return True
        pairs = zip(tensors_of(call), tensors_of((self.example or case).inputs), strict=True)
        if not all(self.constraints.allow(spec, old) for spec, old in pairs):
            return False
        return self.constraints.where is None or self._where_allows(case, fresh_inputs(call))

    def _where_allows(self, case: Case, args: list[Any]) -> bool:
        if self.constraints.where is None:
            return True
        scope = {**namespace(), "where": self.constraints.holds_for}
        scope.update(zip((spec.name for spec in case.inputs), args, strict=True))
        return bool(eval(case.steps[0].code.replace(self.callee, "where", 1), scope))

    def _outside_domain(self, case: Case, finding: Finding) -> bool:
        """The fake kernel turns down an input that we made up: on purpose, or at a rank or dtype that nobody named."""
        example, call = self.example, finding.comparison.actual.call
        if example is None or not finding.raise_site or (call, case.steps) == (example.inputs, example.steps):
            return False
        return finding.deliberate or any(
            len(spec.sizes) not in {len(old.sizes), *(self.constraints.ranks or ())}
            or spec.dtype not in {old.dtype, *(self.constraints.dtypes or ())}
            for spec, old in zip(tensors_of(call), tensors_of(example.inputs), strict=True)
        )

    def refine(self, verdict: Verdict) -> None:
        refused = any(self._outside_domain(verdict.case, f) for f in verdict.findings if f.path in ("fake", "proxy"))
        verdict.findings = [
            finding
            for finding in verdict.findings
            # Fake kernels need not validate, and only the schema says what an op may write to.
            if finding.severity != Severity.LENIENT and finding.property_name != PropertyName.MUTATED
            if not (finding.raise_site and (refused or self._outside_domain(verdict.case, finding)))
        ]  # fmt: skip
        for observation in verdict.observations[:1]:
            verdict.findings[:0] = undeclared(observation, self.op._schema)
            if needs_gradients(verdict.case.inputs):
                with quietly():
                    symmetric = _symmetric_inputs((self.example or verdict.case).inputs)
                    verdict.findings += wrong_backward(
                        observation, partial(self._where_allows, verdict.case), symmetric
                    )


def _is_about_real_kernel(report: Report) -> bool:
    return report.aspect.startswith("undeclared") or report.aspect == WRONG_BACKWARD


def _is_upstream(report: Report, backend: str) -> bool:
    """Blame has moved each finding to the lowest path, and an op's author writes nothing above `fake`."""
    is_torchs_backend = torch._dynamo.lookup_backend(backend).__module__.startswith("torch.")
    if _is_about_real_kernel(report) or (report.path == "compile" and not is_torchs_backend):
        return False
    above_fake = report.path in ("cached", "compile", "export") and "gradient" not in report.traits
    return (
        report.known is not None
        or report.aspect == PropertyName.GUARDS_EXPRESSION
        or report.oracle in ("cache", "identity")
        or above_fake
    )


def _fake_kernel_location(overload: Any) -> str | None:
    definition = torch._library.custom_ops._maybe_get_opdef(overload)
    registered = torch._library.simple_registry.singleton.find(overload._name).fake_impl.kernel
    code = getattr(definition._abstract_fn if definition else None, "__code__", None)
    if code:
        return f"{code.co_filename}:{code.co_firstlineno}"
    return registered.source if registered and not definition else None


def _report(session: Session, overload: Any, drawing: Drawing | None) -> None:
    for unreduced, finding in session.worst_first():
        # Once the op is at fault, what goes wrong further up follows from that.
        if not (session.result.failures and finding.path in ("compile", "export")):
            report = drawing.shrunk(unreduced, finding) if drawing else session.reduced(unreduced, finding, INPUT_EDITS)
            is_upstream = _is_upstream(report, session.backend)
            blames_fake = not (is_upstream or _is_about_real_kernel(report))
            session.add(report, is_upstream, _fake_kernel_location(overload) if blames_fake else None)


def check_op(
    op: Any,
    args: Sequence[Any] | SearchStrategy[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    raise_exception: bool = True,
    seed: int | None = None,
    max_examples: int | None = None,
    ranks: Iterable[int] | int | None = None,
    dtypes: Iterable[torch.dtype] | torch.dtype | None = None,
    multiple_of: int | Mapping[int, int] | None = None,
    where: Callable[..., object] | None = None,
    backend: str = "aot_eager",
) -> Result:
    """Check an operator from one ordinary example, or from a Hypothesis strategy of argument tuples.

    Sizes, layouts, ranks, dtypes, scalars and contents vary within the constraints; `where` takes the op's
    arguments. What the real kernel rejects is dropped. Faults of torch go in `Result.upstream`.
    """
    __tracebackhide__ = True
    overload, constraints = _overload(op), Constraints.of(ranks, dtypes, multiple_of, where)
    count, example = example_count(max_examples, share=0.8), Example()
    case = None if isinstance(args, SearchStrategy) else example.case(f"torch.ops.{overload}", args, kwargs)
    rules = _Rules(overload, constraints, case)
    executor = CheckExecutor(admits=rules.admits, refine=rules.refine, explore=case is not None)
    session = Session(f"check_op {overload}", seed, backend, executor)
    drawing = Drawing(session, rules.callee, args, kwargs, count) if isinstance(args, SearchStrategy) else None

    def run() -> None:
        with externals(drawing.run() if drawing else {}):
            if case:
                run_example(session, case)
            # A verdict on a variation, such as an empty one, does not make up for none on the example.
            if case and (session.reached or session.unreduced):
                run_variations(session, case, count, constraints, overload._schema.is_mutable)
            _report(session, overload, drawing)

    with externals(example.names):
        if not isinstance(args, SearchStrategy):
            constraints.require_taken(*args, **kwargs or {})
        survive(session, run, INPUT_EDITS if case else (), needs_backward=not case or needs_gradients(case.inputs))
    return session.conclude(raise_exception)
