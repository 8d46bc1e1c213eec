"""`check_op` and `check_subclass` on ops and classes with one mistake each, beside opcheck."""

import time

import example_ops
import example_subclasses
import torch

import shapefuzz
from shapefuzz.oracles.judge import quietly

SEEDS = range(5)


def over_seeds(check, *args):
    """How many seeds gave a finding, and the longest run."""
    caught, slowest = 0, 0.0
    for seed in SEEDS:
        started = time.monotonic()
        caught += bool(check(*args, raise_exception=False, seed=seed).failures)
        slowest = max(slowest, time.monotonic() - started)
    return caught, slowest


def opcheck(op, args):
    with quietly():
        results = torch.library.opcheck(op, args, raise_exception=False)
    return "missed" if set(results.values()) == {"SUCCESS"} else "caught"


def row(mistake, broken, twin, peer):
    print(f"| {mistake} | {broken[0]} of 5 | {twin[0]} of 5 | {peer} | {max(broken[1], twin[1]):.0f} s |", flush=True)


def ops():
    for pair in example_ops.PAIRS.values():
        broken, twin = (over_seeds(shapefuzz.check_op, op, pair.example()) for op in (pair.broken, pair.twin))
        row(pair.mistake, broken, twin, opcheck(pair.broken, pair.example()))


def subclasses():
    measured = {}
    for pair in example_subclasses.PAIRS.values():
        example = example_subclasses.example()
        for kind in {pair.broken, pair.twin} - measured.keys():
            measured[kind] = over_seeds(shapefuzz.check_subclass, kind.wrap, kind.plain, example)
        # opcheck takes an op, so it is given a plain one that every class here supports.
        peer = [opcheck(torch.ops.aten.clone.default, (kind.wrap(example),)) for kind in (pair.broken, pair.twin)]
        row(
            pair.mistake,
            measured[pair.broken],
            measured[pair.twin],
            "fails the twin too" if peer[1] == "caught" else peer[0],
        )
