"""`check`, at its defaults, on the function and the first example of each bug report's script.

It needs SHAPEFUZZ_SCRIPTS, a folder of scripts that each exit with 1 on the installed torch.
"""

import os
import runpy
from contextlib import suppress
from pathlib import Path
from unittest import mock

import torch
from hunting import in_forks

import shapefuzz


class FirstCall(BaseException):
    """Holds the function, its arguments and its keywords. No `except Exception` of a script stops it."""


def _first_call(script):
    def compile_(function=None, **options):
        def call(*args, **kwargs):
            raise FirstCall(function, args, kwargs)

        return call if function else compile_

    def export(module, args, kwargs=None, **options):
        raise FirstCall(module, args, kwargs)

    with mock.patch("torch.compile", compile_), mock.patch.object(torch.export, "export", export):
        try:
            with suppress(SystemExit):
                runpy.run_path(str(script), run_name="__main__")
        except FirstCall as first:
            return first.args
    return None


def _outcome(script):
    if (call := _first_call(script)) is None:
        return "no function", ""
    try:
        failures = shapefuzz.check(*call, raise_exception=False, seed=0).failures
    except (shapefuzz.NoVerdict, ValueError, TypeError) as error:
        return "no verdict", str(error)
    return ("found", "; ".join(failure.title for failure in failures)) if failures else ("missed", "")


def reported_bugs():
    outcomes = []
    for script, (outcome, detail) in in_forks(_outcome, sorted(Path(os.environ["SHAPEFUZZ_SCRIPTS"]).glob("*.py"))):
        outcomes += [outcome] * (outcome != "no function")
        print(script.name, outcome, detail[:200], flush=True)
    print(f"{outcomes.count('found')} of {len(outcomes)} found")
