"""Seeded mutants of torch, against an aimed campaign.

`wide_reach` has to run first: it notes the lines that a campaign executes. SHAPEFUZZ_BENCHMARK_SEED picks the mutants.
"""

import json
import os
from random import Random

from hunting import SEED, first_finding, in_forks
from mutating import mutants_in
from reach import LAYERS, files_of, lines_file

from shapefuzz.oracles.finding import Severity

COUNT = int(os.environ.get("SHAPEFUZZ_BENCHMARK_MUTANTS", "40"))
SECONDS = 40


def _drawn():
    """The layers take turns, and within one, every place on an executed line is as likely."""
    executed, rng = json.loads(lines_file().read_text()), Random(SEED)
    places = [
        [place for file in files_of(layer) for place in mutants_in(f"torch/{file}", set(executed.get(file, ())))]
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
