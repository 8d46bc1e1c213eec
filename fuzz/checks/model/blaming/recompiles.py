"""Whether the sizes that a model is declared to take cost more compiles than Dynamo allows."""

import linecache
import re
from collections.abc import Sequence
from typing import Any

import torch

from shapefuzz.checks.model.blaming.blame import Blame
from shapefuzz.checks.model.comparing import Difference
from shapefuzz.checks.model.paths.compiled import Compiled, last_failed_guard
from shapefuzz.checks.model.search.inputs import Call, Trial
from shapefuzz.checks.model.sites import Site
from shapefuzz.checks.model.subject import Subject
from shapefuzz.checks.result import Fault
from shapefuzz.oracles.execute.calling import reset

LIMIT_REACHED = "At its limit Dynamo raises under fullgraph=True, and else runs the model in eager."


def _in_full(file: str) -> str:
    """torch cuts off the start of a path. It has read the file, to quote the line."""
    return min((read for read in linecache.cache if read.endswith(file)), key=len, default=file)


def site_of_guard(guard: str) -> Site:
    return Site.of((_in_full(file), int(line)) for file, line in re.findall(r"# (\S+\.py):(\d+) in", guard))


def exceeding_limit(subject: Subject, path: Compiled, calls: Sequence[Call]) -> tuple[Trial, Difference, Blame] | None:
    """The calls that compile, up to the first that is one too many. No backend runs, so that each is cheap."""
    limit, earlier = (path.options or {}).get("recompile_limit") or torch._dynamo.config.recompile_limit, list[int]()

    def counting(graph: torch.fx.GraphModule, inputs: Any) -> Any:
        compile_id: Any = torch._guards.CompileContext.current_compile_id()
        earlier.append(compile_id.frame_compile_id)
        return graph.forward

    reset()
    compiling: list[Call] = []
    with (
        torch._dynamo.config.patch(recompile_limit=limit + 1),
        torch.compiler.set_stance("default", force_backend=counting),
    ):
        for call in calls:
            before = len(earlier)
            subject.run(path.function, (call,))
            compiling += [call] * (len(earlier) > before)
            if max(earlier, default=0) >= limit:
                guard = last_failed_guard()
                site = site_of_guard(guard)
                # Once a size is fixed, Dynamo's own words for its guard no longer say which line fixed it.
                site = site if site.lines else next((guard.site for guard in path.guards if guard.pins), site)
                actual = f"call {len(compiling)} needs one more, since {guard}"
                difference = Difference("recompiles", "out", f"at most {limit} compiles", actual)
                return tuple(compiling), difference, Blame(Fault.MODEL, LIMIT_REACHED, site)
    return None
