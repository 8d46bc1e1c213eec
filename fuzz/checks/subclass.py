"""`check_subclass`: which ops a tensor subclass supports, and whether they survive tracing."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from shapefuzz import input_edits, program_edits
from shapefuzz.checks.constraints import Constraints
from shapefuzz.checks.example import Example
from shapefuzz.checks.faithful import Faithfulness, Values
from shapefuzz.checks.result import NoVerdict, Result
from shapefuzz.checks.session import CheckExaminer, Session, example_count, with_catalogue
from shapefuzz.checks.subclass_cases import FAMILY, Programs, candidate_ops
from shapefuzz.oracles.compare import eager_side, from_crash, side_of
from shapefuzz.oracles.finding import Finding, Severity
from shapefuzz.oracles.judge import Verdict, undisturbed
from shapefuzz.oracles.paths.eager import fresh_inputs
from shapefuzz.oracles.paths.readers import inner_tensors
from shapefuzz.reports.report import blamed_op, report_of
from shapefuzz.strategies.case import Arguments, Case, Input, Wrapper, tensors_of
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.lift import externals
from shapefuzz.strategies.ops import Op
from shapefuzz.strategies.probes import map_sizes
from shapefuzz.strategies.subclasses import FAMILIES, Family
from shapefuzz.triage import Symptom

# Worst first.
_STATUSES = {Severity.WRONG: "wrong", Severity.CRASH: "fails only when traced", Severity.SPECIALISES: "specialises"}
# Compiled before the rest, of which only a sample is.
_COMMON = ("clone", "detach", "add", "mul", "getitem", "t", "transpose", "view", "linear", "mm", "sum", "cat", "add_")
# Refusals that plain tensors do not meet are the class's doing.
_OWN_REFUSALS = ("data-dependent guard", "data-dependent output", "needs real data")
_EDITS = (program_edits.drop_steps, input_edits.drop_calls, input_edits.shrink_sizes)
_MOST_REDUCED = 3


@contextmanager
def _registered(example: Example, from_plain: Callable[..., Any], to_plain: Callable[..., Any]) -> Iterator[None]:
    wrap, unwrap = example.external("from_plain", from_plain), example.external("to_plain", to_plain)
    FAMILIES[FAMILY] = Family(lambda source, traits, rank: f"{wrap}({source})", unwrap=unwrap)
    try:
        with externals(example.names), undisturbed():
            yield
    finally:
        del FAMILIES[FAMILY]


def _refine(verdict: Verdict) -> None:
    for observation in verdict.observations:
        for sample in observation.samples[:1]:
            failure = sample.got.failure
            if failure and failure.refusal in _OWN_REFUSALS and not sample.real.failure:
                verdict.findings.append(
                    from_crash("subclass", observation, side_of(observation, sample), failure, eager_side(sample))
                )
    # A class need not validate arguments, and whether its views share inner storage is its own affair.
    verdict.findings = [f for f in verdict.findings if f.severity in _STATUSES and f.oracle != "aliasing"]


def _as_reference(case: Case, wrappers: tuple[Wrapper, ...]) -> Case:
    def changed(call: Arguments) -> Arguments:
        return tuple(replace(s, wrappers=wrappers) if isinstance(s, Input) and s.wrappers else s for s in call)

    return case.with_calls(list(map(changed, case.calls)))


class _Survey:
    def __init__(self, session: Session, programs: Programs, faithful: Faithfulness, traceable: bool) -> None:
        self.session, self.programs, self.faithful, self.traceable = session, programs, faithful, traceable
        self.supported: dict[Op, tuple[Case, Values]] = {}
        self.torchs: dict[Symptom, bool] = {}

    def discover(self) -> None:
        """All in eager and before any tracing, so that nothing can have leaked yet."""
        ops = self.session.result.ops
        for op in candidate_ops():
            case = self.programs.draw([op], tries=6)
            values = self.faithful.values(case) if case else None
            ops.setdefault(op.name, "unsupported")
            if case and values is not None:
                self.supported[op] = case, values
                ops[op.name] = "ok" if ops[op.name] == "unsupported" else ops[op.name]
                self._blame(case, self.faithful.against_plain(case, values))
                if op.group in ("view", "index"):
                    self._blame(case, self.faithful.against_its_strides(case))

    def _compile(self, case: Case, variant: str) -> None:
        step = self.programs.constraints.step
        later = [map_sizes(case.inputs, lambda size, k=k: size * k if size > 1 else size) for k in (2, 3)]  # type: ignore[misc]
        later.insert(1, map_sizes(case.inputs, lambda size: size + step if size > 1 else size))
        other_data = tuple(
            replace(s, values=(2, 5, -3, 1, 9, 4, 3)) if isinstance(s, Input) and s.wrappers else s for s in case.inputs
        )
        self._run(replace(case, probes=(other_data, *later[: 1 + self.session.rng.randrange(2)])), variant)

    def _run(self, case: Case, variant: str) -> None:
        for finding in self.session.run(case, (variant,)):
            self._blame(replace(case, variants=(variant,), backend=self.session.backend), finding)

    def trace(self, compiles: int) -> None:
        rng, ops = self.session.rng, list(self.supported)
        for case, _ in self.supported.values() if self.traceable else ():
            self._run(case, "fake.symbolic")
        rng.shuffle(ops)
        first_of_name = {op.name: op for op in reversed(ops)}
        ops.sort(key=lambda op: (first_of_name[op.name] is not op, op.name not in _COMMON))
        singles = ops[: max(1, 2 * compiles // 3)]
        for op in singles:
            self._compile(self.supported[op][0], "compile.dynamic")
        sound = [op for op in ops if self.session.result.ops[op.name] == "ok"]
        for number in range(min(compiles - len(singles), 3 * len(sound))):
            if sequence := self.programs.draw(rng.choices(sound, k=rng.randint(2, 3)), tries=4):
                if self.traceable:
                    self._run(sequence, "cached.warm")
                self._compile(sequence, ("compile.dynamic", "compile.static")[number % 2])
        for case, before in self.supported.values():
            self._blame(case, self.faithful.against_before(case, before))

    def _shown_by_a_reference(self, case: Case, finding: Finding) -> bool:
        """Whether plain tensors, or torch's own TwoTensor, go wrong in the same way."""
        for wrappers in ((), (Wrapper("two_tensor"),)):
            reference = _as_reference(case, wrappers)
            for other in self.session.examine(reference, probing=False).findings:
                if (other.severity, other.step, other.gist) == (finding.severity, finding.step, finding.gist):
                    return True
        return finding.oracle == "cache"

    def _blame(self, case: Case, finding: Finding | None) -> None:
        if finding is None:
            return
        session, result = self.session, self.session.result
        report = with_catalogue(report_of(case, finding))
        # An exception is known by where it comes from, so one control serves every op that meets it.
        symptom = replace(Symptom.of(case, finding), op="" if finding.cause else report.op)
        first_of_its_kind = not any(
            replace(other, op="") == replace(symptom, op="") and not upstream for other, upstream in self.torchs.items()
        )
        if symptom not in self.torchs:
            in_view_replay = "as_strided" in finding.detail and finding.path == "compile"
            traced = finding.path != "real"
            self.torchs[symptom] = traced and (
                in_view_replay or bool(report.known) or self._shown_by_a_reference(case, finding)
            )
        if self.torchs[symptom]:
            session.add(report, upstream=True)
            return
        op, order = blamed_op(case, finding), [*_STATUSES.values(), "ok", "unsupported"]
        if op in result.ops:
            result.ops[op] = min(result.ops[op], _STATUSES[finding.severity], key=order.index)
        if first_of_its_kind:
            reduce = finding.path != "real" and len(result.findings) < _MOST_REDUCED
            session.add(session.reduced(case, finding, _EDITS) if reduce else report)


def check_subclass(
    from_plain: Callable[[torch.Tensor], torch.Tensor],
    to_plain: Callable[[Any], torch.Tensor],
    example: torch.Tensor,
    *,
    raise_exception: bool = True,
    seed: int | None = None,
    max_examples: int | None = None,
    ranks: Iterable[int] | int | None = None,
    dtypes: Iterable[torch.dtype] | torch.dtype | None = None,
    multiple_of: int | Mapping[int, int] | None = None,
    where: Callable[[torch.Tensor], object] | None = None,
    backend: str = "aot_eager",
) -> Result:
    """Check a tensor subclass from one plain `example` that `from_plain` can wrap.

    Every op that works in eager is traced; `max_examples` programs are compiled as well. `Result.ops` gives
    each op's status. `where` takes the plain tensor that is about to be wrapped.
    """
    __tracebackhide__ = True
    if type(example) not in (torch.Tensor, torch.nn.Parameter):
        raise UsageError(f"example must be a plain tensor for from_plain to wrap, not a {type(example).__name__}")
    constraints, given = Constraints.of(ranks, dtypes, multiple_of, where), Example()
    spec = replace(given.tensor(example), wrappers=())
    with undisturbed():
        wrapped = from_plain(example.detach().clone())
        if type(wrapped) is torch.Tensor or not isinstance(wrapped, torch.Tensor):
            raise UsageError(f"from_plain must return a tensor subclass, not a {type(wrapped).__name__}")
        if not isinstance(back := to_plain(wrapped), torch.Tensor) or back.shape != example.shape:
            raise UsageError("to_plain(from_plain(example)) must be a tensor of the example's size")
        faithful = Faithfulness(wrapped, example, to_plain)

    def admits(case: Case, call: Arguments) -> bool:
        plain = [replace(s, wrappers=(), alias_of=None, same_as=None) for s in tensors_of(call) if s.wrappers]
        return all(constraints.allow(s, spec) and (where is None or where(*fresh_inputs((s,)))) for s in plain)

    key = f"check_subclass {type(wrapped).__module__}.{type(wrapped).__qualname__}"
    session = Session(key, seed, backend, CheckExaminer(admits=admits, refine=_refine))
    with _registered(given, from_plain, to_plain):
        survey = _Survey(session, Programs(session.rng, spec, constraints), faithful, bool(inner_tensors(wrapped)))
        survey.discover()
        if not survey.supported:
            raise NoVerdict(
                f"{type(wrapped).__name__} supports none of the {len(session.result.ops)} ops tried in eager"
            )
        survey.trace(example_count(max_examples, share=0.45))
    return session.conclude(raise_exception)
