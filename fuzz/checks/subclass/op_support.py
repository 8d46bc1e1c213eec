"""Taking a subclass through its ops, and deciding whose fault each finding is."""

from dataclasses import replace

from shapefuzz.checks.session import Session
from shapefuzz.checks.subclass.programs import Programs, candidate_ops
from shapefuzz.checks.subclass.reference import PlainReference, Values
from shapefuzz.oracles.compare import eager_side, from_crash, side_of
from shapefuzz.oracles.finding import Finding, Severity
from shapefuzz.oracles.judge import Verdict
from shapefuzz.oracles.properties import PropertyName
from shapefuzz.oracles.signature import Signature
from shapefuzz.oracles.skips import Skip
from shapefuzz.reports.report import report_of
from shapefuzz.strategies.generate.ops.registry import Op
from shapefuzz.strategies.generate.probes import grown
from shapefuzz.strategies.input_kinds.layout import map_sizes, with_dim
from shapefuzz.strategies.model import Arguments, Case, Input, Wrapper, tensors_of
from shapefuzz.triage.edits.inputs import drop_calls, shrink_sizes
from shapefuzz.triage.edits.programs import drop_steps

# Worst first.
_STATUSES = {Severity.WRONG: "wrong", Severity.CRASH: "fails only when traced", Severity.SPECIALISES: "specialises"}
# Compiled before the rest, of which only a sample is.
_COMMON = ("clone", "detach", "add", "mul", "getitem", "t", "transpose", "view", "linear", "mm", "sum", "cat", "add_")
# Refusals that plain tensors do not meet are the class's doing.
_OWN_REFUSALS = (Skip.DATA_DEPENDENT_GUARD, Skip.DATA_DEPENDENT_OUTPUT, Skip.NEEDS_DATA)
_EDITS = (drop_steps, drop_calls, shrink_sizes)
_MOST_REDUCED = 3
# A class may get an op right along one dim and wrong along another, and a draw that only runs in eager is cheap.
_FURTHER_DRAWS = 5


def refine(verdict: Verdict) -> None:
    for observation in verdict.observations:
        for sample in observation.samples[:1]:
            failure = sample.got.failure
            if failure and failure.skip in _OWN_REFUSALS and not sample.real.failure:
                verdict.findings.append(
                    from_crash("subclass", observation, side_of(observation, sample), failure, eager_side(sample))
                )
    # A class need not validate arguments, and whether its views share inner storage is its own affair.
    verdict.findings = [f for f in verdict.findings if f.severity in _STATUSES and f.oracle != "aliasing"]


def _as_reference(case: Case, wrappers: tuple[Wrapper, ...]) -> Case:
    def changed(call: Arguments) -> Arguments:
        return tuple(replace(s, wrappers=wrappers) if isinstance(s, Input) and s.wrappers else s for s in call)

    return case.with_calls(list(map(changed, case.calls)))


class OpSupportScan:
    def __init__(self, session: Session, programs: Programs, reference: PlainReference, traceable: bool) -> None:
        self.session, self.programs, self.reference, self.traceable = session, programs, reference, traceable
        self.supported: dict[Op, tuple[Case, Values]] = {}
        self.is_upstream: dict[Signature, bool] = {}

    def discover(self) -> None:
        """All in eager and before any tracing, so that nothing can have leaked yet."""
        ops = self.session.result.ops
        for op in candidate_ops():
            case = self.programs.draw([op], tries=6)
            values = self.reference.values(case) if case else None
            ops.setdefault(op.name, "unsupported")
            if case and values is not None:
                self.supported[op] = case, values
                ops[op.name] = "ok" if ops[op.name] == "unsupported" else ops[op.name]
                for call in (case.inputs, *self._other_sizes(case)[1:]):
                    if self.session.executor.admits(case, call):
                        self._blame(other := replace(case, inputs=call), self.reference.against_plain(other))
                if op.group in ("reshape", "view", "index"):
                    self._blame(case, self.reference.against_its_strides(case))
                for other in self._other_arguments(op, case):
                    self._blame(other, self.reference.against_plain(other))

    def _other_arguments(self, op: Op, case: Case) -> list[Case]:
        drawn = dict.fromkeys(self.programs.draw([op], tries=2) for _ in range(_FURTHER_DRAWS))
        return [other for other in drawn if other and other != case and self.reference.values(other) is not None]

    def _other_sizes(self, case: Case) -> list[Arguments]:
        """Twice as large; a little larger; and with the first size alone changed, since an example may be square."""
        step, first = self.programs.constraints.step, next(tensors_of(case.inputs))
        doubled = map_sizes(case.inputs, lambda size: 2 * size if size > 1 else size)
        taller = [with_dim(case.inputs, first, 0, size + step) for size in first.sizes[:1]]
        return [doubled, grown(case.inputs, step), *taller]

    def _compile(self, case: Case, variant: str) -> None:
        other_data = tuple(
            replace(s, values=(2, 5, -3, 1, 9, 4, 3)) if isinstance(s, Input) and s.wrappers else s for s in case.inputs
        )
        self._run(
            replace(case, probes=(other_data, *self._other_sizes(case)[: self.session.rng.randint(1, 2)])), variant
        )

    def _run(self, case: Case, variant: str) -> None:
        for finding in self.session.run(case, (variant,)):
            self._blame(replace(case, variants=(variant,), backend=self.session.backend), finding)

    def trace(self, compiles: int) -> None:
        rng, ops = self.session.rng, list(self.supported)
        for case, _ in self.supported.values() if self.traceable else ():
            self._run(replace(case, probes=tuple(self._other_sizes(case))), "fake.symbolic")
        rng.shuffle(ops)
        first_of_name = {op.name: op for op in reversed(ops)}
        # A clone comes first of all: it shows whatever flattening and unflattening lose.
        ops.sort(key=lambda op: (first_of_name[op.name] is not op, op.name != "clone", op.name not in _COMMON))
        singles = ops[: max(1, 2 * compiles // 3)]
        for op in singles:
            self._compile(self.supported[op][0], "compile.dynamic")
        sound = [op for op in ops if self.session.result.ops[op.name] == "ok"]
        for number in range(min(compiles - len(singles), 3 * len(sound))):
            if sequence := self.programs.draw_sequence(sound):
                if self.traceable:
                    self._run(sequence, "cached.warm")
                self._compile(sequence, ("compile.dynamic", "compile.static")[number % 2])
        for case, before in self.supported.values():
            self._blame(case, self.reference.against_before(case, before))

    def _shown_by_a_reference(self, case: Case, finding: Finding) -> bool:
        """Whether plain tensors, or torch's own TwoTensor, go wrong in the same way."""
        for wrappers in ((), (Wrapper("two_tensor"),)):
            for other in self.session.executor(_as_reference(case, wrappers), probing=False).findings:
                if (other.severity, other.step, other.message) == (finding.severity, finding.step, finding.message):
                    return True
        return finding.oracle == "cache"

    def _blame(self, case: Case, finding: Finding | None) -> None:
        if finding is None:
            return
        session, result = self.session, self.session.result
        report = report_of(case, finding)
        # An exception is known by where it comes from, so one control serves every op that meets it.
        signature = replace(Signature.of(case, finding), op="" if finding.raise_site else report.op)
        first_of_its_kind = not any(
            replace(other, op="") == replace(signature, op="") and not upstream
            for other, upstream in self.is_upstream.items()
        )
        if signature not in self.is_upstream:
            in_view_replay = "as_strided" in finding.detail and finding.path == "compile"
            traced = finding.path != "real"
            report = replace(report, known=session.known_as(case, finding) if traced else None)
            self.is_upstream[signature] = traced and (
                in_view_replay or bool(report.known) or self._shown_by_a_reference(case, finding)
            )
            if self.is_upstream[signature]:
                session.add(report, upstream=True)
        if self.is_upstream[signature]:
            return
        op, order = report.op, [*_STATUSES.values(), "ok", "unsupported"]
        if op in result.ops:
            result.ops[op] = min(result.ops[op], _STATUSES[finding.severity], key=order.index)
        if first_of_its_kind:
            reduce = finding.path != "real" and len(result.findings) < _MOST_REDUCED
            # Sizes shrunk until they are equal share a symbol, and the wrong dim would be named.
            edits = _EDITS[:-1] if finding.property_name == PropertyName.PINNED else _EDITS
            session.add(session.reduced(case, finding, edits) if reduce else report)
