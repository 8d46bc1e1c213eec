"""One check of a model: running the trials on each path, and shrinking and reporting what fails."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from shapefuzz.checks.model.blaming import blame
from shapefuzz.checks.model.blaming.blame import Blame
from shapefuzz.checks.model.blaming.recompiles import exceeding_limit
from shapefuzz.checks.model.comparing import Agreement, Difference, summary
from shapefuzz.checks.model.kernels import KernelFault, kernel_faults
from shapefuzz.checks.model.paths.artefact import Artefact
from shapefuzz.checks.model.paths.base import Path
from shapefuzz.checks.model.paths.compiled import Compiled
from shapefuzz.checks.model.paths.exported import Exported
from shapefuzz.checks.model.report import finding_id, kernel_setup, report_of, snippet
from shapefuzz.checks.model.search.dims import Dim
from shapefuzz.checks.model.search.inputs import Call, Trial
from shapefuzz.checks.model.search.plan import OUT_OF_TIME, EagerFilter, Plan
from shapefuzz.checks.model.sites import Site
from shapefuzz.checks.model.subject import Subject, is_gradient
from shapefuzz.checks.result import CheckReport, Compared, Fault, NoVerdict, Result
from shapefuzz.checks.run import CheckRun, require_compiling
from shapefuzz.oracles.execute.calling import reset
from shapefuzz.oracles.skips import Exempt

_COMPILES_TO_SHRINK = 5
_LONGEST_SEQUENCE = 8
_AT_ANY_DATA = (Exempt.RANDOM, Exempt.UNINITIALISED, Exempt.NOT_TRACKED, Exempt.UNREPEATABLE)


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
        for position, call in enumerate(self.inputs.further):
            if not self.eager.accepts(call) and self.has_time():
                raise NoVerdict(f"eager gives no result for examples[{position}]: {self.eager.refusals[call]}")
        subject.state.restore(thoroughly=True)
        real = subject.choose_gradients()
        if real.error:
            self.result.notes.append(f"gradients are not compared: eager's backward raises {summary(real.error)}")
        elif not real.returned:
            raise NoVerdict("no tensor or plain value can be read from what the model returns")
        reset()
        subject.is_compiled = subject.compiles_itself()
        self._at_bounds: dict[str, list[list[str]]] = {}

    def has_time(self) -> bool:
        return time.monotonic() < self.deadline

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
        self.subject.state.restore(thoroughly=True)
        self.result.notes += [f"not tried: {limit}" for limit in self.plan.limits]

    def _add(self, report: CheckReport) -> None:
        reports = self.result.accepted if report.id in self.accept else self.result.findings
        if all(report.id != other.id for other in reports):
            reports.append(report)

    def _verdict(self, path: Path, trial: Trial) -> Difference | Agreement | str:
        """Text says why the trial could not be compared."""
        if not self.has_time():
            return OUT_OF_TIME
        self._announce("eager", "function = model", trial)
        real = self.subject.eager(trial, path.in_full)
        if real.error:
            return f"eager raises {type(real.error).__name__}"
        self._announce(path.variant, path.setup, trial)
        got = path.run(trial)
        return got if isinstance(got, str) else self.subject.compare(trial, path.in_full, real, got)

    def _simpler(self, trial: Trial) -> Iterator[Trial]:
        yield from (trial[:place] + trial[place + 1 :] for place in range(len(trial)) if len(trial) > 1)
        for plain in ({"layout": ""}, {"data": ""}, {"shared": False}, {"integer": None}, {"again": False}):
            yield tuple(replace(call, **plain) for call in trial)

    def _shrunk(self, trial: Trial, fails: Callable[[Trial], bool]) -> Trial:
        while simpler := next((other for other in self._simpler(trial) if other != trial and fails(other)), None):
            trial = simpler
        for place in reversed(range(len(trial))):
            for dim in reversed(self.dims):
                # Sizes of 0 and 1 are cases of their own: what fails there need not be what fails further up.
                lowest, size = self.plan.lowest[dim], dim.size_in(trial[place])
                for floor in (max(lowest, dim.allowed(2, self.inputs.example)), lowest):
                    passing = floor - dim.step
                    while size - passing > dim.step:
                        steps = 1 if passing < 3 else (size - passing) // dim.step // 2
                        tried = passing + steps * dim.step
                        other = (*trial[:place], dim.set_in(trial[place], tried), *trial[place + 1 :])
                        trial, size, passing = (other, tried, passing) if fails(other) else (trial, size, tried)
                    if size > floor:
                        break
        return trial

    def _extent(self, path: Path, trial: Trial, difference: Difference) -> str:
        """What goes wrong, by how much, from which input on, and at which ends of an artefact's ranges."""
        if isinstance(path, Artefact) and path.can_restart and path.variant not in self._at_bounds:
            verdicts = (self._verdict(path, (call,)) for call in self.plan.bounds if self.plan.is_affordable(call))
            self._at_bounds[path.variant] = [sorted(v.symptoms) if isinstance(v, Difference) else [] for v in verdicts]
        at_bounds = self._at_bounds.get(path.variant)
        return repr((sorted(difference.symptoms), difference.is_small, self._described(trial), at_bounds))

    def _report(self, path: Path, trial: Trial, difference: Difference) -> bool:
        """Returns whether the path should go on, which it does past a finding that the user accepts."""
        name, differences = self.subject.name, {trial: difference}

        def fails(other: Trial) -> bool:
            found = self._verdict(path, other)
            if isinstance(found, Difference) and found.symptoms >= difference.symptoms:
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
        if not cause.site.lines:
            difference = replace(difference, extent=self._extent(path, trial, difference))
        is_accepted = finding_id(name, difference, cause) in self.accept
        if isinstance(path, Compiled) and not is_accepted:
            history = self._history(path, trial, difference)
            if history is None:
                cause = replace(cause, why=f"{cause.why} It takes other calls before these, so the snippet may pass.")
            trial = history or trial
        script = snippet(self.subject, path.setup, trial, difference)
        self._add(report_of(name, path.variant, self._described(trial), difference, cause, script))
        return is_accepted

    def _history(self, path: Compiled, trial: Trial, difference: Difference) -> Trial | None:
        """The graph that fails may be there only because of earlier calls. Each try starts afresh, like a snippet."""
        earlier = path.compiled_at
        for calls in dict.fromkeys((*earlier[:count], *trial) for count in (0, 1, 2, len(earlier))):
            afresh = Compiled(self.subject, self.dims, path.backend, 1, path.variant, path.options)
            found = self._verdict(afresh, calls)
            if isinstance(found, Difference) and found.symptoms >= difference.symptoms:
                return calls
        return None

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
        # An exported program takes its inputs to be distinct tensors, and keeps no change to an object among them.
        fitted = dict.fromkeys(path.fitted(trial) for trial in self.trials if not (trial[0].shared or trial[-1].again))
        trials = [trial for trial in fitted if all(map(self.plan.is_affordable, trial))]
        if path.can_restart:
            return trials
        self.result.notes.append("the model has state that cannot be reset in the artefact, so it got one sequence")
        calls = [trial[0] for trial in trials if not trial[0].layout]
        return [tuple(filter(self.eager.accepts, calls[:_LONGEST_SEQUENCE]))]

    def hold_against_eager(self, path: Path) -> None:
        compared: list[Trial] = []
        skipped: Counter[str] = Counter()
        unjudged: list[dict[str, str]] = []
        trials = self._trials_for(path) if isinstance(path, Artefact) else self.trials
        for trial in trials:
            verdict = self._verdict(path, trial)
            if isinstance(verdict, str):
                skipped[verdict] += 1
                continue
            compared.append(trial)
            if isinstance(verdict, Agreement):
                skipped.update([verdict.exempt] if verdict.exempt else [])
                unjudged += [] if trial[-1].layout else [verdict.unjudged]
            elif not self._report(path, trial, verdict):
                break
        if skipped[OUT_OF_TIME]:
            self._cut_off(path, f"after {len(compared)} of {len(trials)} calls")
        self._require_judged(path, unjudged)
        self._conclude(path, compared, skipped)
        if isinstance(path, Artefact):
            path.restore(thoroughly=True)

    def check_own_random(self, path: Compiled) -> None:
        """The draws differ from eager's, so this leaves values to the other paths."""
        trial = (self.inputs.example,)
        verdict = self._verdict(path, trial)
        if verdict == OUT_OF_TIME:
            self._cut_off(path, "before its one call")
        elif isinstance(verdict, Difference) and verdict.aspect in ("raises", "size", "dtype"):
            self._report(path, trial, verdict)

    def check_recompiles(self, path: Compiled) -> None:
        """Past its limit, Dynamo raises under `fullgraph`, and else runs eager without a word."""
        singles = (trial[0] for trial in self.trials if len(trial) == 1)
        plain = (call for call in singles if call == Call(call.shapes, example=call.example))
        calls = [call for call in plain if self.has_time() and self.eager.accepts(call)]
        self._announce(path.variant, path.setup, tuple(calls[:1]))
        if found := exceeding_limit(self.subject, path, calls):
            trial, difference, cause = found
            setup = "torch.compiler.reset()\ntorch._dynamo.config.fail_on_recompile_limit_hit = True"
            script = snippet(self.subject, f"{setup}\nfunction = {path.source}", trial, difference)
            self._add(report_of(self.subject.name, path.variant, self._described(trial), difference, cause, script))

    def _cut_off(self, path: Path, when: str) -> None:
        advice = "give it more time, or fewer max_examples"
        self.run.undone.append(f"{OUT_OF_TIME} on {path.variant} {when}; {advice}")

    def _require_judged(self, path: Path, calls: list[dict[str, str]]) -> None:
        """Rounding or a tie may decide a tensor at some calls. What is random or unset is so at any data."""
        for address, why in {address: why for call in calls for address, why in call.items()}.items():
            is_result = not (address.startswith(("model", "args", "kwargs")) or is_gradient(address))
            if why in _AT_ANY_DATA or (is_result and all(address in call for call in calls)):
                self.run.undone.append(
                    f"{path.variant} differs from eager in {address}, and no element can be judged: {why}"
                )
                return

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
        script = snippet(self.subject, kernel_setup(fault), trial)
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
            self._cut_off(path, "before the export")
            return
        self._announce(path.variant, path.setup, (path.traced_at,))
        error = path.prepare()
        if error:
            require_compiling()  # Export needs Dynamo for ops such as `torch.cond`.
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
