"""Seeded mutants of torch, against an aimed campaign and against OpInfo's samples through `torch.compile`.

`wide_reach` has to run first: it notes the lines that a campaign executes. SHAPEFUZZ_BENCHMARK_SEED picks the mutants.
"""

import importlib
import json
import os
import time
from functools import partial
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
from shapefuzz.oracles.judge import quietly
from shapefuzz.oracles.paths.compile import own_disk_cache
from shapefuzz.oracles.tolerance.undefined import Undefined
from shapefuzz.process.isolation import Died, Limits, run_child
from shapefuzz.store.database import open_store
from shapefuzz.strategies.case import runtime
from shapefuzz.strategies.generate.ops.opinfo import cache_file, load_opinfo, read_cache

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


def _backend_for(mutant):
    """Only a lowering needs code to be generated. Without that, the baseline gets through many more samples."""
    return "inductor" if mutant.file.endswith("lowering.py") else "aot_eager_decomp_partition"


def _function(sample):
    names = ", ".join(f"t{position}" for position in range(len(sample.tensors)))
    return eval(f"lambda {names}: {sample.code}", dict(vars(runtime)))


def _inputs(sample):
    dense = (
        (t, runtime.filled(torch.Size(t.sizes).numel(), getattr(torch, t.dtype), t.values)) for t in sample.tensors
    )
    return [values.view(t.sizes).clone() for t, values in dense]


def _is_defined(sample):
    """A random or uninitialised result can agree once by chance, and would then seem to catch every mutant."""
    undefined = Undefined()
    try:
        with quietly(), undefined:
            results = _function(sample)(*_inputs(sample))
    except Exception:
        return False
    return not undefined.any_among(results)


def _agrees(sample, backend):
    function = _function(sample)
    torch._dynamo.reset()
    try:
        with quietly(), own_disk_cache(backend == "inductor"):
            compiled = torch.compile(function, backend=backend, dynamic=True)
            torch.testing.assert_close(compiled(*_inputs(sample)), function(*_inputs(sample)), equal_nan=True)
    except Exception:
        return False
    return True


def _passing_samples(backend):
    """Those that pass without a mutant, of more than a baseline can get through."""
    samples = [sample for rows in read_cache().values() for sample in rows if not sample.module]
    deadline = time.monotonic() + 1.5 * SECONDS
    shuffled = Random(SEED).sample(samples, len(samples))
    return [s for s in shuffled if time.monotonic() < deadline and _is_defined(s) and _agrees(s, backend)]


def _baseline_catches(samples, backend):
    def work(send):
        importlib.import_module("mutant_plugin")
        deadline = time.monotonic() + SECONDS
        send(any(time.monotonic() < deadline and not _agrees(sample, backend) for sample in samples))

    return any(message is True or isinstance(message, Died) for message in list(run_child(work, Limits(3 * SECONDS))))


def _outcome(passing, mutant):
    if not mutant.prepare():
        return None

    def matters(signature):
        return signature.severity != Severity.COSMETIC

    seconds, signature = first_finding("mutant_plugin", f"{mutant.file}:{mutant.function}", SECONDS, matters)
    backend = _backend_for(mutant)
    return seconds, signature, bool(passing) and _baseline_catches(passing[backend], backend)


def mutants(baseline=True):
    drawn = _drawn()
    passing = dict(in_forks(_passing_samples, {_backend_for(mutant) for mutant in drawn})) if baseline else {}
    for backend, fails_unmutated in in_forks(lambda backend: _baseline_catches(passing[backend], backend), passing):
        assert not fails_unmutated, f"with {backend}, the baseline fails on torch as it is"
    applied = caught = by_baseline = 0
    for mutant, outcome in in_forks(partial(_outcome, passing), drawn):
        if outcome is None:
            print(f"could not be applied: {mutant}")
            continue
        seconds, signature, baseline_caught = outcome
        applied, caught, by_baseline = applied + 1, caught + bool(seconds), by_baseline + baseline_caught
        ours = f"{signature.severity} by {signature.oracle} in {seconds:.0f} s" if seconds else "SURVIVED"
        print(f"{ours}{', and the baseline caught it' * baseline_caught}: {mutant}", flush=True)
    print(
        f"of {applied} mutants, {caught} were caught in {SECONDS} s each"
        + f", {by_baseline} by the baseline" * baseline
    )


def survivors():
    """Without the baseline, for finding gaps."""
    mutants(baseline=False)
