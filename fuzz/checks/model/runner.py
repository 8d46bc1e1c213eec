"""One check of a model: running the trials on each path, and shrinking and reporting what fails."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from shapefuzz.checks.model import blame
from shapefuzz.checks.model.blame import Blame
from shapefuzz.checks.model.kernels import KernelFault, kernel_faults
from shapefuzz.checks.model.paths.artefact import Artefact
from shapefuzz.checks.model.paths.base import Path
from shapefuzz.checks.model.paths.compiled import Compiled
from shapefuzz.checks.model.paths.exported import Exported
from shapefuzz.checks.model.report import finding_id, report_of, snippet
from shapefuzz.checks.model.search.dims import Dim
from shapefuzz.checks.model.search.inputs import Call, Trial
from shapefuzz.checks.model.search.plan import OUT_OF_TIME, EagerFilter, Plan
from shapefuzz.checks.model.sites import Site
from shapefuzz.checks.model.subject import Difference, Subject, summary
from shapefuzz.checks.result import CheckReport, Compared, Fault, NoVerdict, Result
from shapefuzz.checks.run import CheckRun

_COMPILES_TO_SHRINK = 5
_COMPILES_TO_REPLAY = 9
_LONGEST_SEQUENCE = 8


@dataclass(frozen=True)
class Progress:
    """What is about to run, and the result so far. If the process dies, this is where."""

    name: str
    variant: str
    inputs: str
    script: str
    result: Result


class Runner:
    def __init__(
        self,
        run: CheckRun,
        subject: Subject,
        seconds: float | None,
        accept: frozenset[str],
        on_progress: Callable[[Progress], None],
    ) -> None:
        self.run, self.subject, self.accept, self.on_progress = run, subject, accept, on_progress
        self.result, self.inputs = run.result, subject.inputs
        self.deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
        self.eager = EagerFilter(subject, self._before_eager)
        if not self.eager.accepts(self.inputs.example):
            raise NoVerdict(f"eager gives no result for the example: {self.eager.refusals[self.inputs.example]}")
        subject.state.restore(thoroughly=True)
        real = subject.eager((self.inputs.example,), in_full=True)
        if real.error:
            subject.has_backward = False
            self.result.notes.append(f"gradients are not compared: eager's backward raises {summary(real.error)}")
        elif not real.returned:
            raise NoVerdict("no tensor or plain value can be read from what the model returns")

    def has_time(self, seconds: float = 0) -> bool:
        return time.monotonic() + seconds < self.deadline

    def _described(self, trial: Trial) -> str:
        return "; then ".join(map(self.inputs.describe, trial))

    def _announce(self, variant: str, setup: str, trial: Trial) -> None:
        script = snippet(self.subject, setup, trial)
        self.on_progress(Progress(self.subject.name, variant, self._described(trial), script, self.result))

    def _before_eager(self, call: Call) -> bool:
        self._announce("eager", "function = model", (call,))
        return call == self.inputs.example or self.has_time()

    def make_plan(self, dims: list[Dim], count: int) -> None:
        self.dims, self.plan = dims, Plan(self.eager, dims, self.run.rng)
        self.trials = self.plan.trials(count)
        self.result.notes += [f"not tried: {limit}" for limit in self.plan.limits]

    def _add(self, report: CheckReport) -> None:
        reports = self.result.accepted if report.id in self.accept else self.result.findings
        if all(report.id != other.id for other in reports):
            reports.append(report)

    def _verdict(self, path: Path, trial: Trial) -> tuple[bool, Difference | str | None]:
        """Whether the trial was compared, and what differs or why there is no (full) verdict."""
        if not self.has_time():
            return False, OUT_OF_TIME
        self._announce("eager", "function = model", trial)
        real = self.subject.eager(trial, path.in_full)
        if real.error:
            return False, f"eager raises {type(real.error).__name__}"
        self._announce(path.variant, path.setup, trial)
        got = path.run(trial)
        return (False, got) if isinstance(got, str) else (True, self.subject.compare(trial, path.in_full, real, got))

    def _simpler(self, trial: Trial) -> Iterator[Trial]:
        yield from (trial[:place] + trial[place + 1 :] for place in range(len(trial)) if len(trial) > 1)
        for plain in ({"layout": ""}, {"data": ""}, {"shared": False}):
            yield tuple(replace(call, **plain) for call in trial)

    def _shrunk(self, trial: Trial, fails: Callable[[Trial], bool]) -> Trial:
        while simpler := next((other for other in self._simpler(trial) if other != trial and fails(other)), None):
            trial = simpler
        for place in reversed(range(len(trial))):
            for dim in reversed(self.dims):
                # Sizes of 0 and 1 are cases of their own, so they say nothing about the sizes above them.
                passing, size = self.plan.lowest[dim] - dim.step, dim.size_in(trial[place])
                while size - passing > dim.step:
                    steps = 1 if passing < 3 else (size - passing) // dim.step // 2
                    tried = passing + steps * dim.step
                    other = (*trial[:place], dim.set_in(trial[place], tried), *trial[place + 1 :])
                    trial, size, passing = (other, tried, passing) if fails(other) else (trial, size, tried)
        return trial

    def _report(self, path: Path, trial: Trial, difference: Difference) -> bool:
        """Returns whether the path should go on, which it does past a finding that the user accepts."""
        name, differences = self.subject.name, {trial: difference}

        def fails(other: Trial) -> bool:
            found = self._verdict(path, other)[1]
            if isinstance(found, Difference) and found.aspect == difference.aspect:
                differences[other] = found
            return other in differences

        if not path.can_restart:
            cause = blame.of_artefact(Site())
        else:
            if self.accept:
                cause = blame.blame(self.subject, path, trial, difference, self.has_time)
                if finding_id(name, difference, cause) in {report.id for report in self.result.accepted}:
                    return True
            if isinstance(path, Compiled):
                path.compiles_left = max(path.compiles_left, 0) + _COMPILES_TO_SHRINK
            trial = self._shrunk(trial, fails)
            cause = blame.blame(self.subject, path, trial, differences[trial], self.has_time)
        difference = differences[trial]
        is_accepted = finding_id(name, difference, cause) in self.accept
        if isinstance(path, Compiled) and not is_accepted:
            # The graph that fails may be there only because of earlier calls.
            earlier = path.compiled_at
            path = Compiled(self.subject, self.dims, path.backend, _COMPILES_TO_REPLAY, path.variant)
            histories = [(*calls, *trial) for calls in ((), earlier[:1], earlier[:2])]
            differences.clear()
            trial = next(filter(fails, histories), (*earlier, *trial))
        script = snippet(self.subject, path.setup, trial, difference)
        self._add(report_of(name, path.variant, self._described(trial), difference, cause, script))
        return is_accepted

    def _conclude(self, path: Path, compared: list[Trial], skipped: Counter[str]) -> None:
        sizes = {dim.name: [dim.size_in(trial[-1]) for trial in compared] for dim in self.dims}
        pinned = {guard.pins.name: str(guard.site) for guard in reversed(path.guards) if guard.pins}
        self.result.cases += len(compared)
        self.result.notes += [note for note in path.notes() if note not in self.result.notes]
        if compared:
            ranges = {name: (min(seen), max(seen)) for name, seen in sizes.items()}
            self.result.compared[path.variant] = Compared(len(compared), ranges, pinned, dict(skipped))
            self.run.reached.add(path.variant)
        elif skipped:
            self.run.reasons[path.variant] = skipped.most_common(1)[0][0]

    def _trials_for(self, path: Artefact) -> list[Trial]:
        # An exported program takes its inputs to be distinct tensors.
        fitted = dict.fromkeys(path.fitted(trial) for trial in self.trials if not trial[0].shared)
        trials = [trial for trial in fitted if all(map(self.plan.is_affordable, trial))]
        if path.can_restart:
            return trials
        self.result.notes.append("the model has state that cannot be reset in the artefact, so it got one sequence")
        calls = [trial[0] for trial in trials if not trial[0].layout]
        return [tuple(filter(self.eager.accepts, calls[:_LONGEST_SEQUENCE]))]

    def hold_against_eager(self, path: Path) -> None:
        compared: list[Trial] = []
        skipped: Counter[str] = Counter()
        trials = self._trials_for(path) if isinstance(path, Artefact) else self.trials
        for trial in trials:
            was_compared, verdict = self._verdict(path, trial)
            if was_compared:
                compared.append(trial)
            if isinstance(verdict, str):
                skipped[verdict] += 1
            elif verdict and not self._report(path, trial, verdict):
                break
        self._conclude(path, compared, skipped)
        if isinstance(path, Artefact):
            path.restore()

    def _report_custom_op(self, fault: KernelFault, trial: Trial) -> None:
        name = self.subject.name
        known = {report.id for report in (*self.result.findings, *self.result.accepted)}
        if finding_id(name, fault.difference, blame.of_kernel(fault)) in known:
            return

        def fails(other: Trial) -> bool:
            nonlocal fault
            is_valid = self.has_time() and all(map(self.eager.accepts, other))
            faults = kernel_faults(self.subject, other, custom_only=True)[0] if is_valid else []
            alike = [found for found in faults if (found.op, found.site) == (fault.op, fault.site)]
            fault = alike[0] if alike else fault
            return bool(alike)

        trial = self._shrunk(trial, fails)
        script = snippet(self.subject, "function = torch.compile(model, dynamic=True)", trial)
        cause = blame.of_kernel(fault)
        self._add(report_of(name, "fake.static", self._described(trial), fault.difference, cause, script))

    def check_kernels(self) -> None:
        """torch's own kernels at the example, and custom ops in every trial."""
        for place, trial in enumerate(self.trials):
            if not self.has_time():
                return
            self._announce("fake.static", "function = model", trial)
            faults, has_custom_ops = kernel_faults(self.subject, trial, custom_only=place > 0)
            for fault in faults:
                if fault.is_custom:
                    self._report_custom_op(fault, trial)
                elif all(str(fault.op) != other.op for other in self.result.upstream):
                    about = self.subject.name, "fake.static", self._described(trial)
                    report = report_of(*about, fault.difference, blame.of_kernel(fault), cosmetic=True)
                    self.result.upstream.append(report)
            if not has_custom_ops:
                return

    def _report_refusal(self, path: Exported, error: Exception) -> None:
        """Where export narrows a range, the smallest input that it leaves out says more than its error does."""
        trial: Trial = (self.inputs.example,)
        cause = blame.of_refusal(self.subject, error)
        difference = Difference("refuses", "out", "an exported program", summary(error), error=error)

        def is_left_out(other: Trial) -> bool:
            return bool(path.broken_guard(other)) and all(map(self.eager.accepts, other))

        if path.is_reloaded:
            cause = Blame(cause.fault, "The exported program cannot be saved and loaded.")
        elif "Constraints violated" in str(error) or "ConstraintViolation" in type(error).__name__:
            singles = [other for other in self.trials if len(other) == 1]
            left_out = next(filter(is_left_out, singles), None)
            trial = self._shrunk(left_out, is_left_out) if left_out else trial
            ends = [
                (dim.set_in(self.inputs.example, size),) for dim in self.dims for size in (dim.low, dim.high or 1 << 20)
            ]
            reason = " ".join(line.strip(" -") for line in str(error).splitlines()[1:2])[:300]
            difference = replace(difference, aspect="narrows", actual=reason or difference.actual)
            if guard := next(filter(None, map(path.broken_guard, (trial, *ends))), None):
                cause = blame.of_guard(guard)
            elif path.guards:
                guard = path.guards[-1]
                why = f"torch cannot prove {guard.text}, though it holds at every size that was tried."
                cause = Blame(Fault.TORCH, why, guard.site)
        script = snippet(self.subject, path.setup, trial, difference)
        self._add(report_of(self.subject.name, path.variant, self._described(trial), difference, cause, script))

    def check_export(self, path: Exported) -> None:
        """What the user declared has to export, and to survive saving. Nothing else was promised."""
        assert path.traced_at
        if not self.has_time():
            self.run.reasons[path.variant] = OUT_OF_TIME
            return
        self._announce(path.variant, path.setup, (path.traced_at,))
        error = path.prepare()
        if error:
            site = self.subject.sites.of_error(error)
            reason = summary(error) + (f", at {site}" if site.lines else "")
            self.run.reasons[path.variant] = "it does not export" if path.is_declared else reason
        if path.is_declared and (refusal := error or path.reload()):
            self._report_refusal(path, refusal)
        if not error:
            self.hold_against_eager(path)
        elif path.is_declared and self.result.accepted and not self.result.failures:
            # The refusal is accepted, so what is left to check is whatever export does take.
            for dim in self.dims:
                dim.promised = False
            self.check_export(Exported(self.subject, self.dims, None, self.plan.traceable(), path.strict))
