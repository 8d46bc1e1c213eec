"""Prints the figures of docs/benchmarks.md and the tables of docs/checking.md.

Usage: python benchmarks/run.py [SECTION]...    All sections together take about three hours on 2 cores.
"""

import logging
import sys
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from aiming import aiming
from campaigns import reach, report, scaling
from checks import ops, subclasses
from judging import exempt, inductor
from layers import layers
from locating import locating
from mutants import mutants, survivors, wide_reach
from peers import opinfo
from rediscovery import rediscovery
from shrinking import shrinking
from speed import speed
from triage import causes, planted_values, public_scripts, regressions, untracked_sizes

from shapefuzz.cli.main import pin_hash_seed

# Campaigns in this process come first: they fork, which a process that has run autograd cannot safely do.
_TRIAGE = (locating, planted_values, causes, untracked_sizes, regressions, public_scripts)
SECTIONS = {
    section.__name__: section
    for section in (
        rediscovery,
        wide_reach,
        survivors,
        mutants,
        aiming,
        layers,
        *_TRIAGE,
        opinfo,
        scaling,
        reach,
        report,
        shrinking,
        speed,
        exempt,
        inductor,
        ops,
        subclasses,
    )
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - SECTIONS.keys():
        sys.exit(f"no section {unknown.pop()!r}; there are {', '.join(SECTIONS)}")
    pin_hash_seed()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    logging.disable(logging.CRITICAL)
    for name in sys.argv[1:] or SECTIONS:
        print(f"## {name}", flush=True)
        SECTIONS[name]()
