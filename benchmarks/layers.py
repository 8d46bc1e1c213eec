"""Where the CPU time of a default campaign goes, by sampling each of its processes."""

import os
import signal
import tempfile
import time
from collections import Counter

from campaigns import campaign_folder
from hunting import SEED

from shapefuzz.campaign.coordinator import Campaign
from shapefuzz.campaign.pools import LocalPool
from shapefuzz.campaign.settings import Settings
from shapefuzz.cli.options import cores
from shapefuzz.process.scripts import own_runner
from shapefuzz.process.warm_up import warm_up_inductor
from shapefuzz.store.database import open_store
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo

_INTERVAL = 0.01
# A sample goes to the innermost frame that is in one of these. The first that fits a file names it.
_LAYERS = {
    "shapefuzz": ("/shapefuzz/", "/hypothesis/", "<inputs>"),
    "symbolic shapes and sympy": ("/sympy/", "/_sympy/", "/symbolic_shapes.py", "/sym_node.py"),
    "fake tensors": ("/torch/_subclasses/",),
    "meta functions and decompositions": (
        "/_meta_registrations.py",
        "/torch/_decomp/",
        "/torch/_refs/",
        "/torch/_prims",
    ),
    "Dynamo": ("/torch/_dynamo/",),
    "AOTAutograd": ("/torch/_functorch/",),
    "export": ("/torch/export/", "/torch/_export/"),
    "inductor": ("/torch/_inductor/",),
    "proxy tracing and FX": ("/torch/fx/",),
    "eager and the rest of torch": ("<program", "<eval_with_key", "/torch/autograd/", "/torch/distributed/"),
}


def _layer_of(frame):
    while frame:
        file = frame.f_code.co_filename.rpartition("site-packages")[2]
        for number, marks in enumerate(_LAYERS.values()):
            if any(mark in file for mark in marks):
                return number
        frame = frame.f_back
    return 0


def layers(minutes=5):
    load_opinfo()
    warm_up_inductor()
    own_runner()
    with tempfile.TemporaryFile("ab+", buffering=0) as samples, campaign_folder() as out:
        signal.signal(signal.SIGPROF, lambda number, frame: samples.write(bytes([_layer_of(frame)])))
        os.register_at_fork(after_in_child=lambda: signal.setitimer(signal.ITIMER_PROF, _INTERVAL, _INTERVAL))
        with open_store(out, write=True) as store:
            before = os.times()
            results = Campaign(Settings(out, SEED, 60 * minutes), store, {}, []).run(
                LocalPool(cores()), time.monotonic()
            )
        samples.seek(0)
        counts = Counter(samples.read())
    total = results.total("cpu ms") / 1000
    for number, name in enumerate(_LAYERS):
        print(f"{name}: {counts[number] * _INTERVAL / total:.0%}")
    print(f"not sampled (the C++ compiler, scripts, the coordinator): {1 - counts.total() * _INTERVAL / total:.0%}")
    print(f"within all of these, the kernel: {(os.times().children_system - before.children_system) / total:.0%}")
    generated = results.total("family", "generated", "cases") / results.total("cases")
    print(f"triage: {results.total('triage cpu ms') / 1000 / total:.0%} of {total:.0f} CPU s")
    print(f"{results.total('cases')} cases, {generated:.1%} with a generated class")
