"""Which branches of torch a campaign of ten minutes runs."""

import json
import time

import torch
from campaigns import campaign_folder, run
from hunting import SEED

from shapefuzz.aim.source import torch_folder
from shapefuzz.campaign.coordinator import Campaign
from shapefuzz.campaign.pools import LocalPool
from shapefuzz.campaign.settings import Settings
from shapefuzz.cli.options import cores
from shapefuzz.store.database import open_store
from shapefuzz.strategies.generate.ops.opinfo import cache_file, load_opinfo

LAYERS = {
    "fake tensors": ("_subclasses/fake_tensor.py", "_subclasses/fake_impls.py", "_subclasses/meta_utils.py"),
    "symbolic shapes": ("fx/experimental/symbolic_shapes.py", "fx/experimental/sym_node.py", "utils/_sympy/*.py"),
    "proxy tracing": ("fx/experimental/proxy_tensor.py",),
    "meta functions": ("_meta_registrations.py",),
    "decompositions": ("_decomp/decompositions.py", "_refs/__init__.py", "_inductor/decomposition.py"),
    "Dynamo's guards": ("_dynamo/guards.py",),
    "inductor's lowerings": ("_inductor/lowering.py",),
}


def lines_file():
    return cache_file().with_name(f"executed-{torch.__version__}.json")


def files_of(layer):
    return sorted(str(path.relative_to(torch_folder())) for glob in LAYERS[layer] for path in torch_folder().glob(glob))


def wide_reach(minutes=10):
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
    lines_file().write_text(json.dumps({file: sorted(numbers) for file, numbers in lines.items()}))
    for layer in LAYERS:
        covered, branches = map(sum, zip(*(results.coverage_by_file[file] for file in files_of(layer)), strict=True))
        print(f"{layer}: {covered / branches:.1%} of {branches} branches")
    covered, branches = results.coverage.values()
    print(f"all: {covered / branches:.1%} of {branches} branches, in {results.total('cases')} cases")


def core_reach():
    summary = run(f"--time 10m --seed {SEED} --paths fake,cached,proxy --coverage")
    print(summary["coverage"], f"in {summary['cases']} cases")
