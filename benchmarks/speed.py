"""Cases per CPU second on the four core paths, beside two ways of compiling the same programs."""

import os
import resource
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress

import sympy
import torch

import shapefuzz.strategies
from shapefuzz.oracles.judge import judge, quietly
from shapefuzz.process.warm_up import warm_up
from shapefuzz.reports.inline import support_for
from shapefuzz.strategies.case.source import PROGRAM_FILE, build_inputs, build_program, inputs_source, program_source
from shapefuzz.strategies.draw import example
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo
from shapefuzz.strategies.generate.programs import cases_of

PROGRAMS, FRESH_PROGRAMS = 100, 6
# A generated program does nothing but call torch.
THEIRS = (os.path.dirname(torch.__file__), os.path.dirname(sympy.__file__), PROGRAM_FILE)
OURS = (
    *(os.path.dirname(module.__file__) for module in (shapefuzz, shapefuzz.strategies, shapefuzz.oracles)),
    "<inputs>",
)


@contextmanager
def sampling():
    """Counts CPU ticks by whose code runs. Time in other libraries goes to whoever called them."""
    ticks = Counter()

    def tick(number, frame):
        while frame and not frame.f_code.co_filename.startswith(THEIRS + OURS):
            frame = frame.f_back
        ticks["theirs" if frame and frame.f_code.co_filename.startswith(THEIRS) else "ours"] += 1

    signal.signal(signal.SIGPROF, tick)
    signal.setitimer(signal.ITIMER_PROF, 0.004, 0.004)
    try:
        yield ticks
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def fuzz(lengths):
    """Draws and judges one case of each length. Returns the cases, their probes, CPU seconds, and our own share."""
    cases, probes, started = [], 0, time.process_time()
    with sampling() as ticks, quietly():
        for seed, length in enumerate(lengths):
            cases.append(example(cases_of("tensor", lengths=[length]), seed))
            probes += sum(observation.probes for observation in judge(cases[-1]).observations)
    return cases, probes, time.process_time() - started, ticks["ours"] / ticks.total()


def compiled_warm(cases):
    started = time.process_time()
    for case in cases:
        torch._dynamo.reset()
        with quietly(), suppress(Exception):  # What fails has still cost its time.
            build_program(case)(*build_inputs(case.inputs))
            torch.compile(build_program(case), backend="aot_eager", dynamic=True)(*build_inputs(case.inputs))
    return len(cases) / (time.process_time() - started)


def compiled_afresh(cases):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    for case in cases:
        run = "program(*inputs())\ntorch.compile(program, backend='aot_eager', dynamic=True)(*inputs())"
        body = "\n".join([program_source(case), inputs_source(case.inputs), run])
        imports, helpers = support_for(body)
        subprocess.run([sys.executable, "-c", "\n".join([*imports, *helpers, body])], capture_output=True, check=False)
    return len(cases) / (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)


def speed():
    load_opinfo()
    warm_up(compiled=True)
    cases, probes, seconds, own = fuzz([5] * PROGRAMS)
    rate, steps = len(set(cases)) / seconds, sum(len(case.steps) for case in cases)
    print(f"shapefuzz: {rate:.2f} cases per CPU s, of {steps / PROGRAMS:.1f} steps and {probes / PROGRAMS:.0f} probes")
    print(f"CPU in torch and sympy: {1 - own:.0%}")
    for name, theirs in (("fresh process", compiled_afresh(cases[:FRESH_PROGRAMS])), ("warm", compiled_warm(cases))):
        print(f"torch.compile, {name}: {theirs:.2f} programs per CPU s; shapefuzz is {rate / theirs:.1f} times that")
    costs = [seconds * own / len(cases) for cases, _, seconds, own in (fuzz([10] * 30), fuzz([100] * 5))]
    print(f"our own code, 100 steps against 10: {costs[1] / costs[0]:.1f} times")
