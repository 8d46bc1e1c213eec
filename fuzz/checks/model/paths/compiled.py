"""The model under `torch.compile`."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import torch

from shapefuzz.checks.model.guards import watching
from shapefuzz.checks.model.paths.base import GraphRunner, Path
from shapefuzz.checks.model.search.dims import Dim
from shapefuzz.checks.model.search.inputs import Call, Trial
from shapefuzz.checks.model.sites import Site
from shapefuzz.checks.model.subject import Function, Outcome, Subject
from shapefuzz.checks.run import require_compiling
from shapefuzz.oracles.execute.calling import reset
from shapefuzz.oracles.readers.runs import compilations

# More nodes than this in all, and a model gets no more than its guaranteed compiles.
_CHEAP_NODES, _MOST_CHEAP_COMPILES = 120, 8
_RECOMPILE_LIMIT = 256
# Inductor with its own code for random ops, as users run it. The other variants draw as eager does, to compare values.
OWN_RANDOM = "inductor.own_random"


def last_failed_guard() -> str:
    """Of the latest graph, as Dynamo words it. For a size, that has the line which the guard comes from."""
    failures = [str(failure) for rows in torch._dynamo.utils.guard_failures.values() for failure in rows]
    latest = max(failures, key=_compile_id, default="")
    guard = latest.strip().partition("\n")[0].partition(": ")[2].partition(" (user code shown")[0]
    return " ".join(guard.split())[:240]


def _compile_id(reason: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", reason.partition(":")[0])][::-1]


class Compiled(Path):
    """Plain `torch.compile`: the first graph is static, and sizes become dynamic as they change.

    With no `backend` it is compiled as the user does it: with their `options`, or else it has come compiled in whole
    or in part.
    """

    in_full = True

    def __init__(
        self,
        subject: Subject,
        dims: list[Dim],
        backend: str | None,
        compiles: int,
        variant: str,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(subject, dims)
        self.backend, self.compiles_left, self.variant, self.options = backend, compiles, variant, options
        known_backend = backend if options is None else options.get("backend", "inductor")
        require_compiling("inductor" if known_backend == "inductor" else None)
        self._may_use_inductor = known_backend in ("inductor", None)
        self._draws_as_eager = self._may_use_inductor and variant != OWN_RANDOM
        # After `module.compile()`, a call of the module goes to the backend that was given there.
        target = "model._call_impl" if getattr(subject.function, "_compiled_call_impl", None) else "model"
        arguments = f"backend={backend!r}" if backend else "**compile"
        self.source = f"torch.compile({target}, {arguments})" if backend or options is not None else "given"
        lines = ["torch.compiler.reset()", f"torch._dynamo.config.recompile_limit = {_RECOMPILE_LIMIT}"]
        lines += ["from torch._inductor import config", "config.fallback_random = True"] * self._draws_as_eager
        self.setup = "\n".join([*lines, f"function = {self.source}"])
        self.compiled_at: list[Call] = []
        self.compiles: list[str] = []  # For each, the guard that led to it.
        self._nodes = self._graph_runs = 0
        self._runner: GraphRunner | None = None
        self._breaks: dict[str, None] = {}
        reset()
        self._function = torch.compile(eval(target, {"model": subject.function}), backend=self._backend)
        scope = {"torch": torch, "model": subject.function, "given": subject.given, "compile": options}
        self.function: Function = self._function if backend else eval(self.source, scope)

    def _backend(self, graph: Any, inputs: Any) -> Function:
        self._nodes += len(graph.graph.nodes)
        compiled = torch._dynamo.lookup_backend(self.backend or "eager")(graph, inputs)

        def counted(*args: Any) -> Any:
            self._graph_runs += 1
            return self._runner(graph, args) if self._runner else compiled(*args)

        return counted

    def _settings(self, may_compile: bool = False) -> ExitStack:
        stack = ExitStack()
        # At its limit Dynamo would run eager, which agrees with itself.
        stack.enter_context(
            torch._dynamo.config.patch(recompile_limit=_RECOMPILE_LIMIT, accumulated_recompile_limit=4096)
        )
        # A cached graph knows nothing of a fake kernel that has changed since.
        stack.enter_context(torch._functorch.config.patch(enable_autograd_cache=False))
        if self.subject.holds_a_graph:
            stack.enter_context(torch._functorch.config.patch(donated_buffer=False))
        if self._may_use_inductor:
            from torch._inductor import config

            stack.enter_context(config.patch(fx_graph_cache=False, compile_threads=1))
            stack.enter_context(config.patch(fallback_random=self._draws_as_eager))
        is_cheap = not self._may_use_inductor and self._nodes < _CHEAP_NODES
        if self.compiles_left <= 0 and not (may_compile or (is_cheap and len(self.compiled_at) < _MOST_CHEAP_COMPILES)):
            stack.enter_context(torch.compiler.set_stance("fail_on_recompile"))
        return stack

    def run(self, trial: Trial) -> Outcome | str:
        nodes, self._graph_runs = self._nodes, 0
        frames = torch._dynamo.utils.counters["frames"]["total"]
        with self._settings(), watching(self.subject, self.dims, trial[-1], self.guards):
            outcome = self.subject.run(self.function, trial, in_full=True)
        if type(outcome.error).__name__ == "InductorError":
            require_compiling("inductor")
        if "fail_on_recompile" in str(outcome.error):
            return "it needs one more compile than max_examples allows"
        if self._nodes > nodes or torch._dynamo.utils.counters["frames"]["total"] > frames:
            self.compiles_left -= 1
            if not outcome.error:
                self.compiled_at += trial
                self.compiles.append(last_failed_guard() if self.compiles else "")
        for reason in torch._dynamo.utils.graph_break_reasons:
            site = Site.of((frame.filename, frame.lineno) for frame in reason.user_stack)
            first_line = reason.reason.strip().partition("\n")[0]
            self._breaks[f"graph break at {site}: {first_line}"] = None
        # The user's own backend cannot be counted, but the settings leave Dynamo no way back to eager.
        has_run = self._graph_runs if self.backend else compilations()
        return outcome if outcome.error or has_run else "Dynamo compiled nothing, and ran it all in eager"

    def with_graphs_run_by(self, runner: GraphRunner) -> Function:
        def function(*args: Any, **kwargs: Any) -> Any:
            self._runner = runner
            try:
                with self._settings(may_compile=not self.backend):
                    return self._function(*args, **kwargs)
            finally:
                self._runner = None

        return function

    def notes(self) -> list[str]:
        count = f"{self.variant}: {len(self.compiles)} compiles for the calls compared"
        causes = "".join(f"\n  one since {guard}" for guard in self.compiles[1:] if guard)
        return [*[count + causes] * (len(self.compiles) > 1), *list(self._breaks)[:3]]
