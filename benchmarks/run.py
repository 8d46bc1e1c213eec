"""Prints the figures of docs/benchmarks.md and the tables of docs/checking.md.

Usage: python benchmarks/run.py [SECTION]...
"""

import logging
import sys
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from aiming import capture, fixes, partial_fixes
from checks import ops, subclasses
from judging import exempt, lies
from locating import locating
from mutants import survivors
from reach import core_reach, wide_reach
from reported import reported_bugs
from shrinking import shrinking
from speed import speed
from sweeps import fixed, inductor, sweep
from triage import planted_values, public_scripts, triage

from shapefuzz.cli.main import pin_hash_seed

# Campaigns in this process come first: they fork, which a process that has run autograd cannot safely do.
_FORKING = (
    wide_reach, survivors, locating, planted_values, triage, public_scripts, inductor, sweep, fixed, fixes,
    capture, partial_fixes, reported_bugs, core_reach,
)  # fmt: skip
_OTHERS = (shrinking, speed, exempt, lies, ops, subclasses)
SECTIONS = {section.__name__: section for section in (*_FORKING, *_OTHERS)}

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
