"""The baseline for coverage: OpInfo's samples through symbolic make_fx, with no oracle."""

import subprocess
import sys
import time
from contextlib import suppress
from itertools import islice

from shapefuzz.campaign.coverage import Tracer, branch_table

CPU_SECONDS = 120


def trace_samples():
    """One sample of each op, then a second of each, until the time is up."""
    import torch
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.testing._internal.common_methods_invocations import op_db

    def trace(op, sample):
        make_fx(lambda a, k: op(*a, **k), tracing_mode="symbolic")((sample.input, *sample.args), sample.kwargs)

    traced = 0
    for turn in range(100):
        for info in op_db:
            if time.process_time() > CPU_SECONDS:
                return traced
            with suppress(Exception):
                sample = next(islice(info.sample_inputs("cpu", torch.float32, set_seed=False), turn, None))
                trace(info.op, sample)
                traced += 1
    return traced


def opinfo():
    # Importing OpInfo changes torch's flags, and the tracer has to start before torch is imported.
    subprocess.run([sys.executable, __file__], stderr=subprocess.DEVNULL, check=True)


if __name__ == "__main__":
    tracer = Tracer()
    with tracer.on():
        count = trace_samples()
    covered, branches = map(sum, zip(*branch_table(tracer.take()[0]).values(), strict=True))
    print(f"OpInfo through make_fx: {count} samples and {covered / branches:.1%} of branches in {CPU_SECONDS} CPU s")
