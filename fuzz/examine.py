"""Judging a case in a process of its own, where a segfault or a hang is a finding like any other."""

import gc
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache

import torch

from shapefuzz.isolation import Died, HarnessError, Limits, Send, run_child
from shapefuzz.oracles.finding import Comparison, Finding, Severity, Side
from shapefuzz.oracles.judge import Verdict, judge
from shapefuzz.plugins import load_plugins
from shapefuzz.strategies.case import PATHS, Case, path_of
from shapefuzz.strategies.codec import from_json


class HarnessFailure(Exception):
    """Our own code, or a plugin's, raised in a child process."""


@dataclass(frozen=True)
class Examined:
    """A Verdict without its tensors. `inconclusive` has the reason for each variant that gave none."""

    findings: tuple[Finding, ...]
    first: tuple[Finding, ...]
    inconclusive: dict[str, str]
    guards: tuple[str, ...] = ()

    @classmethod
    def of(cls, verdict: Verdict) -> "Examined":
        reasons = {o.variant: o.inconclusive for o in verdict.observations if o.inconclusive}
        guards = tuple(guard for observation in verdict.observations for guard in observation.guards)
        return cls(tuple(verdict.findings), tuple(verdict.first_findings()), reasons, guards)


def death(how: str, side: Side) -> Finding:
    return Finding("errors", side.variant, Severity.CRASH, how, None, "returns", how, Comparison("'returns'", side))


@dataclass(frozen=True)
class Examiner:
    """Judges cases with one set of options: in this process, or each in a fork if there are `limits`."""

    oracles: Collection[str] = ()
    paths: Collection[str] = PATHS
    plugins: tuple[str, ...] = ()
    limits: Limits | None = None
    beat: Callable[[], None] = lambda: None

    def __call__(self, case: Case, probing: bool = True) -> Examined:
        self.beat()
        if self.limits is None:
            return Examined.of(judge(case, self.oracles, self.paths, probing=probing))

        def work(send: Send) -> None:
            load_plugins(self.plugins)
            send(Examined.of(judge(case, self.oracles, self.paths, send, probing)))

        side = Side("eager", "real", case.inputs)
        for message in list(run_child(work, self.limits, self.beat)):
            match message:
                case Side():
                    side = message
                case Examined():
                    return message
                case Died(how):
                    return Examined((death(how, side),), (death(how, side),), {})
                case HarnessError(text):
                    raise HarnessFailure(text)
        raise HarnessFailure("a child process ended without a verdict")


def is_compiled(case: Case) -> bool:
    return any(path_of(variant) in ("compile", "export") for variant in case.variants)


_WARM_UP = {
    "format": 1,
    "inputs": [{"name": "x0", "sizes": [2, 3], "requires_grad": True}],
    "steps": ["v0 = x0.t().reshape(-1)[1:].mul(x0.size(0) // 2).sum()"],
}


@cache
def warm_up(compiled: bool) -> None:
    """Pay torch's lazy imports once, so that forks do not each pay them."""
    # A fork of a process that has run a parallel op hangs.
    torch.set_num_threads(1)
    case = from_json(_WARM_UP)
    judge(replace(case, variants=("compile.dynamic", "export.nonstrict")) if compiled else case, probing=False)
    gc.collect()
    gc.freeze()
