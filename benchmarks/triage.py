"""Figures on what triage makes of a finding: its status, its cause and its public script.

`untracked_sizes` and `regressions` need SHAPEFUZZ_OLD_PYTHON, an interpreter with shapefuzz and torch 2.9.1.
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
from planted import PATCHED

from shapefuzz.process.executor import Executor
from shapefuzz.process.warm_up import warm_up
from shapefuzz.reports.catalogue import known_bug
from shapefuzz.reports.report import report_of
from shapefuzz.selftest.hunt import FAULTS, fault_file
from shapefuzz.strategies.draw import example
from shapefuzz.strategies.generate.ops.registry import OPS
from shapefuzz.strategies.generate.profiles import Scope
from shapefuzz.strategies.generate.programs import cases_of
from shapefuzz.triage.blame import Reduction


def _status_with_wrong_values(op):
    """A backend adds 1 to what the op returns. None if no drawn program shows that."""

    def backend(graph, example_inputs):
        for node in list(graph.graph.nodes):
            value = node.meta.get("example_value")
            if getattr(node.target, "__name__", node.target) == op and torch.is_tensor(value):
                with graph.graph.inserting_after(node):
                    wrong = graph.graph.call_function(torch.add, (node, True))
                node.replace_all_uses_with(wrong, lambda user, wrong=wrong: user is not wrong)
        graph.recompile()
        return graph

    torch._dynamo.register_backend(backend, name="off_by_one")
    # Programs may also write to an input, as those of the catalogue's broadest entries do.
    scope = Scope(("compile",), (op, "add_"), (), "off_by_one", opinfo=False)
    for number in range(4):
        drawn = example(cases_of("compiled", scope), f"{op} {number}")
        drawn = replace(drawn.first_steps(len(drawn.steps)), variants=("compile.static",), probes=())
        for finding in Executor()(drawn).findings:
            if finding.property_name == "values":
                reduction = Reduction(drawn, finding, Executor())
                reduction.run()
                bug = known_bug(report_of(reduction.case, reduction.finding), torch.__version__)
                return bug.key if bug else "new"
    return None


def planted_values():
    warm_up(compiled=True)
    rng, statuses = Random(1), {}
    names = sorted({op.name for op in OPS if not op.samples} - {"add_"})
    for op in rng.sample(names, len(names)):
        if status := run_in_fork(_status_with_wrong_values, op):
            statuses[op] = status
        if len(statuses) == 30:
            break
    print(f"a planted wrong value is new for {list(statuses.values()).count('new')} of {len(statuses)} ops: {statuses}")


def _new_findings(planted, scope, seconds):
    """The cause of each new finding, by id, in a campaign on the paths and families of the faults in `scope`."""
    paths = ",".join(sorted({path for name in scope for path in FAULTS[name].paths}))
    families = ",".join(sorted({family for name in scope for family in FAULTS[name].families})) or "none"
    plugins = " ".join(f"--plugin {fault_file(name)}" for name in planted)
    summary = run(f"--time {seconds}s --seed 1 --paths {paths} --subclasses {families} {plugins}")
    return {finding["id"]: finding["cause"] for finding in summary["findings"] if finding["status"] == "new"}


def causes(names=tuple(PATCHED), seconds=30):
    """A campaign on each fault, and on each pair. A fault's findings are the new ones that its partner lacks."""
    counts, merged = [], 0
    for pair in zip(names[::2], names[1::2], strict=False):
        first, second = (_new_findings([name], pair, seconds) for name in pair)
        own = first.keys() - second.keys(), second.keys() - first.keys()
        together = _new_findings(pair, pair, seconds)
        counts += [len({found[key] for key in keys}) for found, keys in zip((first, second), own, strict=True) if keys]
        in_pair = [{together[key] for key in keys & together.keys()} for keys in own]
        merged += bool(in_pair[0] & in_pair[1])
        print(f"{pair}: {[len(keys) for keys in own]} findings alone; causes together: {in_pair}", flush=True)
    print(f"causes of a fault that was found: median {median(counts)} over {len(counts)}; pairs merged: {merged}")


def _old_python():
    return os.environ.get("SHAPEFUZZ_OLD_PYTHON") or print("skipped: SHAPEFUZZ_OLD_PYTHON is not set")


def untracked_sizes():
    if old := _old_python():
        summary = run("--cases 300 --seed 1 --no-known --paths proxy --subclasses none --oracles identity", old)
        found = [finding for finding in summary["findings"] if "get_proxy_slot" in finding["title"]]
        print(f"{len(found)} findings of an untracked size have {len({finding['cause'] for finding in found})} causes")


def regressions():
    arguments = f"--cases 200 --seed 1 --no-known --paths fake,proxy --subclasses none --against {sys.executable}"
    for python in filter(None, (sys.executable, _old_python())):
        summary = run(arguments, python)
        statuses = dict(Counter(finding["status"] for finding in summary["findings"]))
        print(f"{summary['torch']} against {summary['against']}: exit {summary['status']}, {statuses}")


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
    print(f"{len({finding['cause'] for finding in severe})} causes; {summary['harness_errors']} harness errors")
    print(f"awaiting triage: {summary['awaiting_triage']}; left undone: {summary['unproved'] or 'nothing'}")
    print(f"{summary['cases']} cases; triage took {summary['triage_cpu_seconds'] / summary['cpu_seconds']:.0%}")
