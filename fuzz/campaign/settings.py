"""The settings of a campaign."""

from dataclasses import dataclass, field
from pathlib import Path

from shapefuzz.aim.target import Target
from shapefuzz.campaign.coverage import CORE_FILES
from shapefuzz.capture.origins import Origin
from shapefuzz.oracles.finding import Severity
from shapefuzz.oracles.judge import ORACLES
from shapefuzz.process.executor import Executor
from shapefuzz.process.isolation import Limits
from shapefuzz.process.scripts import Interpreter
from shapefuzz.reports.results import Counts
from shapefuzz.strategies.availability import missing_for, require_backend
from shapefuzz.strategies.cells.order import Cells
from shapefuzz.strategies.errors import UsageError, require_known
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo
from shapefuzz.strategies.generate.ops.registry import OPS, names_in_programs
from shapefuzz.strategies.generate.profiles import Scope
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.strategies.model import ALL_VARIANTS, DTYPES, PATHS, path_of


@dataclass(frozen=True)
class Settings:
    """One of `seconds` and `cases` bounds the run. One that `sweeps` has only cells, and ends with them."""

    out: Path
    seed: int
    seconds: float | None = None
    cases: int | None = None
    workers: int = 1
    scope: Scope = field(default_factory=Scope)
    named_paths: tuple[str, ...] = ()  # Those that the user asked for, so that each has to reach a verdict.
    oracles: tuple[str, ...] = ()
    plugins: tuple[str, ...] = ()
    use_catalogue: bool = True
    fail_on: Severity = Severity.CRASH
    limits: Limits = field(default_factory=Limits)
    shard: tuple[int, int] = (1, 1)
    baseline: Path | None = None
    scheduler: str | None = None
    coverage: bool = False
    measured: tuple[str, ...] = CORE_FILES  # The files whose coverage that is.
    against: Interpreter | None = None
    target: Target | None = None
    origins: tuple[Origin, ...] = ()
    sweeps: bool = False

    def validate(self) -> None:
        """Call once plugins are loaded, since they add names."""
        for what, chosen, known in (
            ("path", self.scope.paths, PATHS),
            ("oracle", self.oracles, ORACLES),
            ("subclass family", self.scope.families or (), FAMILIES),
            ("dtype", self.scope.dtypes, DTYPES),
        ):
            for name in chosen:
                require_known(what, name, known)
        if self.scope.backend:
            require_backend(self.scope.backend)
        # A timed run takes OpInfo in when it is ready, unless a name may mean nothing without it.
        if self.sweeps or self.target or self.origins or not set(self.scope.ops) <= {op.name for op in OPS}:
            load_opinfo()
        if not self.origins and (self.sweeps or not self.scope.profiles()) and not any(Cells(self.scope)):
            advice = "choose a path to compare with real, and ops that it can take"
            advice += "; a sweep has only the ops, dtypes and subclasses that torch lists" * self.sweeps
            raise UsageError(f"nothing to run: {'; '.join(self.left_out()) or advice}")

    @property
    def variants(self) -> list[str]:
        """Those that have to work: all of a path that the user named, and of the others what this machine has."""
        chosen = (variant for variant in ALL_VARIANTS if path_of(variant) in self.scope.paths)
        return [variant for variant in chosen if path_of(variant) in self.named_paths or not missing_for(variant)]

    def left_out(self) -> list[str]:
        lacking: dict[str, list[str]] = {}
        for variant in ALL_VARIANTS:
            if path_of(variant) in self.scope.paths and (missing := missing_for(variant)):
                lacking.setdefault(missing, []).append(variant)
        return [f"{', '.join(variants)} would need {missing}" for missing, variants in lacking.items()]

    def never_compared(self, counts: Counts) -> list[str]:
        """What was asked for by name, and has no verdict among the counts of a run."""
        scope = self.scope
        paths = {path for path in PATHS[1:] if counts["path", path, "ran"] > counts["path", path, "inconclusive"]}
        if not paths:
            return ["no case was compared with eager"]
        ops = {key[1] for key in counts if key[0] == "op by path"}
        missing = [f"path {path}" for path in PATHS[1:] if path in self.named_paths and path not in paths]
        if "inductor" in paths & set(self.named_paths) and not counts["backend", "inductor"]:
            missing.append("inductor's generated code")
        missing += [f"subclass {name}" for name in scope.families or () if not counts["family", name, "verdict"]]
        missing += [f"op {glob}" for glob in scope.ops if not ops & names_in_programs([glob])]
        missing += [f"dtype {name}" for name in scope.dtypes if not counts["dtype", name]]
        if scope.backend and not counts["backend", scope.backend]:
            missing.append(f"backend {scope.backend}")
        idle = [f"oracle {name} met no case that it can judge" for name in self.oracles if not counts["oracle", name]]
        return [f"{what} was never compared with eager" for what in missing] + idle

    @property
    def executor(self) -> Executor:
        return Executor(self.oracles, self.scope.paths, self.plugins, self.limits)
