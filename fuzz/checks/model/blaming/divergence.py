"""Following a graph along eager's timeline, to the first node that strays from it."""

from dataclasses import dataclass
from typing import Any

import torch

from shapefuzz.checks.model import sites
from shapefuzz.checks.model.blaming.timeline import Fork, Timeline
from shapefuzz.checks.model.paths.base import Path
from shapefuzz.checks.model.search.inputs import Trial
from shapefuzz.checks.model.sites import Site
from shapefuzz.checks.model.subject import Subject
from shapefuzz.oracles.tolerance.dispatch import plain_tensors


@dataclass
class _Origin:
    """A node that gives what eager never had, from operands that eager had by `time`; or else the graph's `end`."""

    time: int
    node: Any
    end: Any = None


def _op_name(node: Any) -> str:
    return str(getattr(node.target, "__name__", node.target)).partition(".")[0].removesuffix("_")


class _Follower(torch.fx.Interpreter):
    """Runs a graph with eager's kernels, and looks each result up in eager's timeline."""

    def __init__(self, graph: torch.fx.GraphModule, timeline: Timeline) -> None:
        super().__init__(graph)
        self.timeline, self.extra_traceback = timeline, False
        self.times: dict[Any, int] = {}
        self.origins: dict[Any, _Origin] = {}
        self._floating: set[Any] = set()
        self.verdict: _Origin | None = None

    def _inherited(self, node: Any) -> _Origin | None:
        # Masks and indices are often built another way under a trace, to the same effect.
        strange = [operand for operand in node.all_input_nodes if operand in self.origins]
        strange = [operand for operand in strange if operand in self._floating] or strange
        return max((self.origins[operand] for operand in strange), key=lambda origin: origin.time, default=None)

    def _sound_operands(self, node: Any) -> list[Any]:
        return [operand for operand in node.all_input_nodes if operand not in self.origins]

    def run_node(self, node: Any) -> Any:
        if node.op == "call_module" and node.target == "_guards_fn":
            return None
        after = max((self.times[operand] for operand in node.all_input_nodes), default=0)
        origin = self._inherited(node) or (_Origin(after, None, node) if node.op == "output" else _Origin(after, node))
        self.verdict, self.times[node] = origin, after
        result = super().run_node(node)
        if node.op.startswith("call") and (tensors := plain_tensors(result)):
            times = [self.timeline.time_of(tensor, after) for tensor in tensors]
            # An op may change nothing in the graph, as `+ 0` does, where eager's next op of that name does.
            is_missed = times == [after] and self.timeline.changes_value(_op_name(node), after + 1, tensors[0])
            latest = max(time or 0 for time in times)
            # Only a value that eager has later shows that the graph is back on track.
            is_stale = origin.node is not node and latest <= origin.time
            if None not in times and not (is_missed or is_stale):
                self.times[node] = latest
            elif is_missed or not any(result is self.env[operand] for operand in self._sound_operands(node)):
                self.origins[node] = origin
                self._floating |= {node} if tensors[0].is_floating_point() else set()
        return result


def _follow(subject: Subject, path: Path, trial: Trial, timeline: Timeline) -> _Origin | None:
    """Of the last call's graphs, where the first one that strays does so, or else where the last one ends."""
    followers: list[_Follower] = []

    def runner(graph: torch.fx.GraphModule, args: Any) -> Any:
        followers.append(_Follower(graph, timeline))
        return followers[-1].run(*args, enable_io_processing=False)

    function = path.with_graphs_run_by(runner)
    if function is None:
        return None

    def last_call_only(*args: Any, **kwargs: Any) -> Any:
        followers.clear()
        return function(*args, **kwargs)

    subject.run(last_call_only, trial)
    origins = [follower.verdict for follower in followers if follower.verdict]
    return next((origin for origin in origins if origin.node), origins[-1] if origins else None)


def _only_in_trace(node: Any, timeline: Timeline) -> Site | None:
    """The nearest line of the user's own that leads to the node, and at which eager runs nothing."""
    nodes = [node]
    for node in nodes:
        site = sites.of_node(node)
        if site.own_line and not sites.is_installed(site.own_line[0]) and not timeline.has_op_at(site):
            return site
        nodes += [operand for operand in node.all_input_nodes if operand not in nodes]
    return None


@dataclass(frozen=True)
class Divergence:
    """The line that strays, and any fork between it and the last value that both sides have."""

    site: Site
    fork: Fork | None
    only_in_trace: Site | None


def first_divergence(subject: Subject, path: Path, trial: Trial, timeline: Timeline) -> Divergence:
    origin = _follow(subject, path, trial, timeline)
    start, end, site = origin.time if origin else 0, len(timeline.ops), Site()
    if origin and origin.node:
        site = sites.of_node(origin.node)
        if (time := timeline.counterpart(_op_name(origin.node), site, start)) is not None:
            end, site = time, timeline.ops[time][1]
    forks = [fork for fork in timeline.forks if start <= fork.time <= end]
    own = [fork for fork in forks if not sites.is_installed(fork.site.lines[-1][0])]
    # Libraries ask about tracing all the time, so their forks count only right before a node that strays.
    fork = next(iter(own or (forks if end < len(timeline.ops) else [])), None)
    return Divergence(site, fork, _only_in_trace(origin.node or origin.end, timeline) if origin else None)
