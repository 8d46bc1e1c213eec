"""What the oracles leave out, and what the inductor path costs."""

import os

from corrupting import exempt_elements

from shapefuzz.oracles.judge import judge, quietly
from shapefuzz.process.executor import warm_up_inductor
from shapefuzz.strategies.draw import example
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo
from shapefuzz.strategies.generate.profiles import Scope
from shapefuzz.strategies.generate.programs import cases_of


def drawn(profile, seed, scope=None):
    with quietly():
        return example(cases_of(profile, scope), seed)


def exempt():
    """Of the tensors that 1,000 programs on plain tensors return, those with an element that could be anything."""
    load_opinfo()
    masks = [mask for seed in range(1000, 2000) for _, mask in exempt_elements(drawn("tensor", seed)).values()]
    partly, wholly = sum(bool(mask.any()) for mask in masks), sum(bool(mask.all()) for mask in masks)
    print(
        f"of {len(masks)} outputs, {partly / len(masks):.1%} have an exempt element, {wholly / len(masks):.1%} no other"
    )


def inductor():
    """Drawing and judging, with the C++ compiler's time, after the header has been precompiled."""
    load_opinfo()
    warm_up_inductor()
    started, programs, generated, calls = sum(os.times()[:4]), 40, 0, 0
    for seed in range(programs):
        (observation,) = judge(drawn("codegen", seed, Scope(("real", "inductor")))).observations
        generated += observation.variant.backend == "inductor"
        calls += len(observation.samples)
    minutes = (sum(os.times()[:4]) - started) / 60
    print(f"{programs / minutes:.0f} programs and {calls / minutes:.0f} compared calls a CPU minute")
    print(f"{generated} of {programs} programs generated code; the others ran the decompositions alone")
