"""How well the public strategy shrinks, and how seldom it repeats itself."""

import time
from collections import Counter
from random import Random
from statistics import median

from hypothesis import HealthCheck, find, given, seed, settings

from shapefuzz.strategies import cases
from shapefuzz.strategies.case.syntax import op_name

EXAMPLES, OPS = 300, 10
_SETTINGS = settings(max_examples=1000, database=None, deadline=None, suppress_health_check=list(HealthCheck))


def _examples():
    programs = []

    @seed(1)
    @settings(_SETTINGS, max_examples=EXAMPLES)
    @given(cases(max_steps=12))
    def collect(case):
        programs.append(case.steps)

    collect()
    return programs


def _shrunk(op):
    """The steps of the smallest case that Hypothesis finds with the op, and the seconds that it takes."""

    def has_op(case):
        return any(op_name(step.code) == op for step in case.steps)

    started = time.monotonic()
    case = find(cases(max_steps=12), has_op, settings=_SETTINGS, random=Random(1))
    return len(case.steps), time.monotonic() - started


def shrinking():
    programs = _examples()
    print(f"{len(set(programs))} of {len(programs)} examples are distinct programs")
    counts = Counter(op_name(step.code) for steps in programs for step in steps)
    commonest = [op for op, _ in counts.most_common(OPS)]
    lengths, seconds = zip(*map(_shrunk, commonest), strict=True)
    print(f"steps after shrinking: {dict(zip(commonest, lengths, strict=True))}")
    print(f"{median(seconds):.1f} s in the median, {max(seconds):.1f} s at most")
