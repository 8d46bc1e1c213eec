"""Prints the figures of docs/benchmarks.md and the table of docs/checking.md.

Usage: python benchmarks/run.py [speed] [report] [ops] [subclasses]
"""

import logging
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from random import Random

import torch

import shapefuzz
from shapefuzz.oracles.judge import judge, undisturbed
from shapefuzz.reports.files import write_reports
from shapefuzz.standing import results_of
from shapefuzz.store import Stored, now, open_store
from shapefuzz.strategies.drawing import draw_case
from shapefuzz.strategies.kinds import KINDS

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import example_ops
import example_subclasses
from making import a_report

SEEDS = range(5)


def speed():
    for kind in KINDS:
        with undisturbed():
            judge(draw_case(Random(-1), kind))
            started, cases, probes = time.process_time(), 0, 0
            while time.process_time() - started < 8:
                verdict = judge(draw_case(Random(cases), kind))
                cases, probes = cases + 1, probes + sum(observation.probes for observation in verdict.observations)
        seconds = time.process_time() - started
        print(f"{kind}: {cases / seconds:.1f} cases and {probes / seconds:.0f} probes per CPU second")


def report():
    finding = a_report(script="import torch\n" * 80)
    with tempfile.TemporaryDirectory() as folder:
        with open_store(Path(folder), write=True) as store:
            for number in range(100_000):
                store.add_case(number)
            for number in range(1000):
                store.put_finding(Stored(replace(finding, id=f"f{number}", op=f"op{number % 200}"), now(), now(), "2"))
            store.add_counts({("op by path", f"op{number}", "fake"): 500 for number in range(500)})
        started = time.monotonic()
        with open_store(Path(folder)) as store:
            write_reports(results_of(store))
        print(f"reports of 1,000 findings and 100,000 cases: {time.monotonic() - started:.1f} s")


def over_seeds(check, *args):
    """How many seeds gave a finding, and the longest run."""
    caught, slowest = 0, 0.0
    for seed in SEEDS:
        started = time.monotonic()
        caught += bool(check(*args, raise_exception=False, seed=seed).failures)
        slowest = max(slowest, time.monotonic() - started)
    return caught, slowest


def opcheck(op, args):
    with undisturbed():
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


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    logging.disable(logging.CRITICAL)
    sections = {section.__name__: section for section in (speed, report, ops, subclasses)}
    for name in sys.argv[1:] or sections:
        sections[name]()
