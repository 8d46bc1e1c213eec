"""The settings of a campaign."""

from dataclasses import dataclass, field
from pathlib import Path

import torch

from shapefuzz.oracles.finding import Severity
from shapefuzz.oracles.judge import ORACLES
from shapefuzz.process.executor import Executor
from shapefuzz.process.isolation import Limits
from shapefuzz.strategies.errors import UsageError, require_known
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo
from shapefuzz.strategies.generate.ops.registry import OPS
from shapefuzz.strategies.generate.profiles import Scope
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.strategies.model import PATHS


@dataclass(frozen=True)
class Settings:
    """Exactly one of `seconds` and `cases` bounds the run."""

    out: Path
    seed: int
    seconds: float | None = None
    cases: int | None = None
    workers: int = 1
    scope: Scope = field(default_factory=Scope)
    oracles: tuple[str, ...] = ()
    plugins: tuple[str, ...] = ()
    use_catalogue: bool = True
    fail_on: Severity = Severity.CRASH
    limits: Limits = field(default_factory=Limits)
    shard: tuple[int, int] = (1, 1)
    baseline: Path | None = None
    scheduler: str | None = None
    coverage: bool = False
    guided: bool = True

    def validate(self) -> None:
        """Call once plugins are loaded, since they add names."""
        for what, chosen, known in (
            ("path", self.scope.paths, PATHS),
            ("oracle", self.oracles, ORACLES),
            ("subclass family", self.scope.families or (), FAMILIES),
        ):
            for name in chosen:
                require_known(what, name, known)
        if self.scope.backend:
            require_known("backend", self.scope.backend, torch._dynamo.list_backends(exclude_tags=()))
        # A timed run takes OpInfo in when it is ready, unless a name may mean nothing without it.
        if not set(self.scope.ops) <= {op.name for op in OPS}:
            load_opinfo()
        if not self.scope.profiles():
            raise UsageError("nothing to run: choose a path to compare with real, and ops that it can take")

    @property
    def executor(self) -> Executor:
        return Executor(self.oracles, self.scope.paths, self.plugins, self.limits)
