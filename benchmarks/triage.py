"""Figures on what triage makes of a finding: its status and its public script.

SHAPEFUZZ_BENCHMARK_TIME shortens the campaign of `public_scripts`.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import median

import torch
from campaigns import run
from hunting import SEED
from making import run_in_fork

from shapefuzz.process.executor import Executor
from shapefuzz.process.warm_up import warm_up_inductor
from shapefuzz.strategies.case.codec import from_json
from shapefuzz.strategies.model import Method, method_of
from shapefuzz.triage.blame import Reduction
from shapefuzz.triage.known.cases import catalogued_cases
from shapefuzz.triage.known.recognise import Recogniser
from shapefuzz.triage.pipeline import identify


def _status_with_wrong_values(known):
    """Every backend gets a graph in which the op's result is off by 1. None if that is not planted or not seen."""
    from torch._dynamo.output_graph import OutputGraph

    compile_graph, op = OutputGraph.call_user_compiler, known.signature.op.rpartition(".")[2]
    planted_at = []

    def planted(self, graph, *args):
        for node in list(graph.graph.nodes):
            is_the_op = str(getattr(node.target, "__name__", node.target)).endswith(op)
            if is_the_op and node.op.startswith("call") and torch.is_tensor(node.meta.get("example_value")):
                with graph.graph.inserting_after(node):
                    wrong = graph.graph.call_function(torch.add, (node, True))
                planted_at.append(node.name)
                wrong.meta.update(node.meta)
                node.replace_all_uses_with(wrong, lambda user, wrong=wrong: user is not wrong)
        graph.recompile()
        return compile_graph(self, graph, *args)

    case = from_json(known.case)
    case = case if method_of(known.signature.path) == Method.COMPILE else replace(case, variants=("compile.static",))
    OutputGraph.call_user_compiler = planted
    for finding in Executor()(case).findings:
        if planted_at and finding.property_name == "values":
            bug, _ = identify(Reduction(case, finding, Executor()), Recogniser(catalogued_cases(), Executor()))
            return bug.name if bug else "new"
    return None


def planted_values():
    """Each fault meets the catalogue's own case for its op, triggers and all. Entries of wrong values go first."""
    warm_up_inductor()
    named = [k for k in catalogued_cases() if k.is_expected and not k.signature.is_of_any_op]
    named = [k for k in named if k.signature.severity == "wrong" and k.signature.op != "arithmetic"]
    Random(1).shuffle(named)
    statuses = {}
    for known in sorted(named, key=lambda known: known.signature.property_name != "values"):
        if known.signature.op not in statuses and (status := run_in_fork(_status_with_wrong_values, known)):
            statuses[known.signature.op] = status
        if len(statuses) == 30:
            break
    print(f"a planted wrong value is new for {list(statuses.values()).count('new')} of {len(statuses)} ops: {statuses}")


def triage_figures(summary):
    findings = {finding["id"]: finding for finding in summary["findings"]}
    severe = {f["cause"] for f in findings.values() if f["severity"] in ("wrong", "crash")}
    known, reductions = Counter(), Counter()
    for identifier, counts in summary["triage"].items():
        if finding := findings.get(identifier):
            known.update(counts if finding["status"] == "known" else {})
            reductions[finding["cause"]] += counts.get("reduced", 0)
    seconds, statuses = summary["triage_cpu_seconds"], Counter(finding["status"] for finding in findings.values())
    print(f"torch {summary['torch']}, seed {summary['seed']}: {summary['cases']} cases, {dict(statuses)}")
    print(f"{summary['harness_errors']} harness errors; left undone: {summary['unproved'] or 'nothing'}")
    print(f"triage took {seconds / summary['cpu_seconds']:.1%} of the CPU time")
    print(f"{len(severe)} severe causes, at {seconds / max(1, len(severe)):.1f} CPU s each")
    print(f"{known['recognised']} of {known.total()} known findings were recognised before reduction")
    print(f"the causes that were reduced most often: {reductions.most_common(3)}")


def triage():
    triage_figures(run(f"--time {os.environ.get('SHAPEFUZZ_BENCHMARK_TIME', '10m')} --seed {SEED}"))


def public_scripts():
    summary = run(f"--time {os.environ.get('SHAPEFUZZ_BENCHMARK_TIME', '10m')} --seed {SEED} --no-known")
    severe = [finding for finding in summary["findings"] if finding["severity"] in ("wrong", "crash")]
    scripts = list(summary["public_scripts"].values())
    lines = [sum(bool(line.strip()) for line in script.splitlines()) for script in scripts]
    with tempfile.TemporaryDirectory() as folder:
        failing = 0
        for script in scripts:
            Path(folder, "public.py").write_text(script)
            failing += subprocess.run([sys.executable, "public.py"], cwd=folder, capture_output=True).returncode != 0
    print(f"{len(scripts)} of {len(severe)} severe findings have a public script, of median {median(lines)} lines")
    print(
        f"{failing} fail under plain python; {sum('testing._internal' in s for s in scripts)} use torch's test helpers"
    )
    triage_figures(summary)
