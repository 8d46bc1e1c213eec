"""`check` and `check_export` on models with one mistake each, and on the zoo. Prints tables of docs/checking.md.

Usage: python benchmarks/models.py mistakes | unseen | zoo [MODEL]... | alarms | memory

Each measurement has a process of its own, forked after the imports, so that every compile is cold.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
import torch._dynamo

from shapefuzz import NoVerdict, check, check_export
from shapefuzz.oracles.judge import quietly

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
QUIET = {"raise_exception": False, "seed": 0}


def in_fork(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *args).result()


def megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def mistakes():
    from example_models import PAIRS

    for pair in PAIRS.values():
        with quietly():
            passes, broken, twin = pair.passes_at_its_example(), pair.given(), pair.given(twin=True)
        found = pair.check(broken, seed=0).failures
        answers = passes, found, found and found[0].location == pair.location, pair.check(twin, seed=0).failures
        print(f"| {pair.mistake} | " + " | ".join("yes" if answer else "no" for answer in answers) + " |", flush=True)


def unseen():
    import unseen_mistakes

    lines = Path(unseen_mistakes.__file__).read_text().splitlines()
    for name, (broken, twin) in unseen_mistakes.MISTAKES.items():
        line = next(number for number, text in enumerate(lines, 1) if text.endswith(f"# mistake: {name}"))
        with quietly():
            found, blamed = broken().failures, twin().failures
        at = found[0].location if found else None
        answers = found, at and at.endswith(f"unseen_mistakes.py:{line}"), blamed
        print(f"| {name} | " + " | ".join("yes" if answer else "no" for answer in answers) + f" | {at} |", flush=True)


@torch.no_grad()
def measured(name, what):
    from zoo import ZOO

    torch.manual_seed(0)
    with quietly():
        model, args, kwargs, shapes = ZOO[name]()
    started, result = time.process_time(), None
    if what == "compile":
        with quietly():
            torch.compile(model, backend="aot_eager")(*args, **kwargs)
    elif what == "check":
        try:
            result = check(model, args, kwargs, backend="aot_eager", **QUIET)
        except NoVerdict as reason:
            result = f"NoVerdict: {reason}"
    else:
        result = check_export(model, args, kwargs, dynamic_shapes=shapes, **QUIET)
    return time.process_time() - started, megabytes(), result


def zoo(*names):
    from zoo import ZOO

    for name in names or ZOO:
        cold = in_fork(measured, name, "compile")[0]
        seconds, peak, result = in_fork(measured, name, "check")
        print(f"\n## {name}: compile {cold:.1f} s, check {seconds:.1f} s ({seconds / cold:.1f} times), {peak} MB")
        print(result)
        seconds, peak, result = in_fork(measured, name, "export")
        print(f"### check_export: {seconds:.1f} s, {peak} MB\n{result}", flush=True)


def alarms():
    """The zoo's alarms, in plain torch."""
    from zoo import ZOO

    for name in ("LSTM", "GPT-2, KV cache", "Llama, KV cache"):
        model, args, kwargs, shapes = ZOO[name]()
        try:
            with quietly(), torch.no_grad():
                program = torch.export.export(model, args, kwargs, dynamic_shapes=shapes).module()
                one, mask = torch.full((2, 1), 5), torch.ones(2, 2, dtype=torch.int64)
                for function in (model, program):
                    model(one, cache=(cache := type(kwargs["cache"])(config=model.config)))
                    function(input_ids=one, attention_mask=mask, cache=cache)
            print(f"{name}: no error")
        except Exception as error:
            print(f"{name}: {type(error).__name__}: {str(error).splitlines()[0]}")


def memory():
    """What a check of a 10 MB input takes, beyond a process that has compiled and exported a small one."""
    model = torch.nn.Sequential(torch.nn.Linear(2500, 8), torch.nn.ReLU()).eval()
    torch.compile(model, backend="aot_eager")(torch.randn(2, 2500))
    torch.export.export(model, (torch.randn(2, 2500),))
    footprint = megabytes()
    for name, function in (("linear layer", model), ("elementwise function", lambda x: (x * 2).sin() + 1)):
        check(function, (torch.randn(1000, 2500),), backend="aot_eager", seed=0)
        print(f"{name}: {megabytes() - footprint} MB beyond {footprint} MB")


if __name__ == "__main__":
    torch.set_num_threads(1)
    {section.__name__: section for section in (mistakes, unseen, zoo, alarms, memory)}[sys.argv[1]](*sys.argv[2:])
