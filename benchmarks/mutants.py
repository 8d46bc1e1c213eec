"""Seeded mutants of torch, against an aimed campaign.

`wide_reach` has to run first: it notes the lines that a campaign executes. SHAPEFUZZ_BENCHMARK_SEED picks the mutants.
"""

import json
import os
import time
from random import Random

import torch
from campaigns import campaign_folder
from hunting import SEED, first_finding, in_forks
from mutating import mutants_in

from shapefuzz.aim.source import torch_folder
from shapefuzz.campaign.coordinator import Campaign
from shapefuzz.campaign.pools import LocalPool
from shapefuzz.campaign.settings import Settings
from shapefuzz.cli.options import cores
from shapefuzz.oracles.finding import Severity
from shapefuzz.store.database import open_store
from shapefuzz.strategies.generate.ops.opinfo import cache_file, load_opinfo

COUNT = int(os.environ.get("SHAPEFUZZ_BENCHMARK_MUTANTS", "40"))
SECONDS = 40
LAYERS = {
    "fake tensors": ("_subclasses/fake_tensor.py", "_subclasses/fake_impls.py", "_subclasses/meta_utils.py"),
    "symbolic shapes": ("fx/experimental/symbolic_shapes.py", "fx/experimental/sym_node.py", "utils/_sympy/*.py"),
    "proxy tracing": ("fx/experimental/proxy_tensor.py",),
    "meta functions": ("_meta_registrations.py",),
    "decompositions": ("_decomp/decompositions.py", "_refs/__init__.py", "_inductor/decomposition.py"),
    "Dynamo's guards": ("_dynamo/guards.py",),
    "inductor's lowerings": ("_inductor/lowering.py",),
}


def _lines_file():
    return cache_file().with_name(f"executed-{torch.__version__}.json")


def _files_of(layer):
    return sorted(str(path.relative_to(torch_folder())) for glob in LAYERS[layer] for path in torch_folder().glob(glob))


def wide_reach(minutes=4):
    """A default campaign that triages nothing. What runs when torch is imported does not count."""
    load_opinfo()
    measured = tuple(glob for globs in LAYERS.values() for glob in globs)
    with campaign_folder() as out, open_store(out, write=True) as store:
        campaign = Campaign(Settings(out, SEED, 60 * minutes, coverage=True, measured=measured), store, {}, [])
        campaign.worth_triage = lambda unreduced: False
        results = campaign.run(LocalPool(cores()), time.monotonic())
    lines = {}
    for _, file, _, end in map(str.split, campaign.arcs):
        lines.setdefault(file, set()).add(int(end))
    _lines_file().write_text(json.dumps({file: sorted(numbers) for file, numbers in lines.items()}))
    for layer in LAYERS:
        covered, branches = map(sum, zip(*(results.coverage_by_file[file] for file in _files_of(layer)), strict=True))
        print(f"{layer}: {covered / branches:.1%} of {branches} branches")
    covered, branches = results.coverage.values()
    print(f"all: {covered / branches:.1%} of {branches} branches, in {results.total('cases')} cases")


def _drawn():
    """The layers take turns, and within one, every place on an executed line is as likely."""
    executed, rng = json.loads(_lines_file().read_text()), Random(SEED)
    places = [
        [place for file in _files_of(layer) for place in mutants_in(f"torch/{file}", set(executed.get(file, ())))]
        for layer in LAYERS
    ]
    turns = (places[number % len(places)] for number in range(COUNT))
    return [rng.choice(layer.pop(rng.randrange(len(layer)))) for layer in turns]


def _outcome(mutant):
    if not mutant.prepare():
        return None

    def matters(signature):
        return signature.severity != Severity.COSMETIC

    return first_finding("mutant_plugin", f"{mutant.file}:{mutant.function}", SECONDS, matters)


def survivors():
    applied = caught = 0
    for mutant, outcome in in_forks(_outcome, _drawn()):
        if outcome is None:
            print(f"could not be applied: {mutant}")
            continue
        seconds, signature = outcome
        applied, caught = applied + 1, caught + bool(seconds)
        ours = f"{signature.severity} by {signature.oracle} in {seconds:.0f} s" if seconds else "SURVIVED"
        print(f"{ours}: {mutant}", flush=True)
    print(f"of {applied} mutants, {caught} were caught in {SECONDS} s each")
