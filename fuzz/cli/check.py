"""`shapefuzz check FILE.py:FUNCTION`. The user's code runs in a child process, whose death is a finding."""

import ast
import faulthandler
import re
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from time import monotonic
from typing import IO, Any

import psutil
import torch

from shapefuzz.checks.function import ON_PROGRESS, check, check_export, show_progress
from shapefuzz.checks.model.blaming.blame import Blame
from shapefuzz.checks.model.comparing import Difference
from shapefuzz.checks.model.report import report_of
from shapefuzz.checks.model.runner import Progress
from shapefuzz.checks.model.sites import Site, in_text
from shapefuzz.checks.result import Fault, NoVerdict, Result
from shapefuzz.oracles.finding import Severity
from shapefuzz.plugins import load_plugin, located
from shapefuzz.process.isolation import Child, Died, HarnessError, Limits, Send
from shapefuzz.reports.formats.terminal import console
from shapefuzz.strategies.case.runtime.tensors import filled
from shapefuzz.strategies.errors import UsageError, require_known
from shapefuzz.strategies.model import DTYPES

# How long after `--time` the call or the compile that is under way may go on.
_GRACE_SECONDS = 30


def _argument(text: str) -> Any:
    if found := re.fullmatch(r"([a-z]\w*)\[([\d,\s]*)\]", text):
        require_known("dtype", found[1], DTYPES)
        dtype, size = getattr(torch, found[1]), torch.Size(map(int, re.findall(r"\d+", found[2])))
        # Integers are often indices, so they stay small.
        flat = filled(size.numel(), dtype) if dtype.is_floating_point else filled(size.numel(), dtype, (0, 1, 1))
        return flat.view(size)
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        raise UsageError(f"{text!r} is neither a tensor such as float32[3,4] nor a Python literal") from None


def _call_in(target: str, arguments: Sequence[str]) -> dict[str, Any]:
    file, _, name = target.rpartition(":")
    module = load_plugin(located(file))
    require_known("function", name, [key for key, value in vars(module).items() if callable(value)])
    args, kwargs, shapes = (getattr(module, key, None) for key in ("example_args", "example_kwargs", "dynamic_shapes"))
    args = tuple(map(_argument, arguments)) or args
    if args is None and kwargs is None:
        raise UsageError(f"give arguments such as 'float32[3,4]' after {target}, or define example_args in {file}")
    args, kwargs = (given() if callable(given) else given for given in (() if args is None else args, kwargs))
    return {"model": getattr(module, name), "args": args, "kwargs": kwargs, "dynamic_shapes": shapes}


def _work(run: Callable[..., Result], target: str, arguments: Sequence[str], stacks: IO[str], send: Send) -> None:
    faulthandler.enable(stacks, all_threads=False)
    ON_PROGRESS.set(lambda progress: send(progress) if progress else None)
    try:
        call = _call_in(target, arguments)
        send(run(call.pop("model"), **call, raise_exception=False))
    except (UsageError, NoVerdict) as error:
        send(UsageError(str(error)))


def _after_death(how: str, last: Progress, stack: str, accept: Sequence[str]) -> Result:
    site = Site(in_text(stack).lines[::-1])
    if last.variant in ("eager", "fake.static"):
        blame = Blame(Fault.MODEL, "The process dies with nothing compiled.", site)
    else:
        fault = Fault.ARTEFACT if last.variant == "export.shipped" else Fault.TORCH
        blame = Blame(fault, "Eager survives this input.", site)
    report = report_of(last.name, last.variant, last.inputs, Difference(how, "", "a result", how), blame, last.script)
    if report.id in accept:
        raise UsageError(f"{report.title} ends the check, so it cannot be accepted; keep dynamic_shapes clear of it")
    last.result.findings.append(report)
    last.result.notes.append("the check ended there, with its process")
    return last.result


def _result_of(child: Child, stacks: IO[str], seconds: float | None, accept: Sequence[str]) -> Result:
    last: Progress | None = None
    deadline = None
    while not child.ended:
        for message in child.messages(timeout=0.5):
            if isinstance(message, Progress):
                if seconds and not last:
                    deadline = monotonic() + seconds + _GRACE_SECONDS
                last = message
                show_progress(message)
            elif isinstance(message, Result):
                return message
            elif isinstance(message, UsageError):
                raise message
            elif isinstance(message, HarnessError):
                raise RuntimeError(message.text)
            elif isinstance(message, Died):
                if last is None:
                    raise UsageError(f"the process died ({message.how}) before the model was called")
                return _after_death(message.how, last, Path(stacks.name).read_text(errors="replace"), accept)
        if last and deadline and monotonic() > deadline:
            cut_short = f"{last.variant} was still running long after the time was up, at {last.inputs}"
            if not last.result.findings:
                raise UsageError(cut_short)
            last.result.notes.append(cut_short)
            return last.result
    raise RuntimeError("the check ended with no result")


def check_file(
    target: str,
    arguments: Sequence[str],
    fail_on: str,
    export: bool,
    shipped: Path | None,
    backend: str | None,
    call_time: float,
    memory: int | None,
    **settings: Any,
) -> int:
    if ":" not in target:
        raise UsageError(f"write {target}:FUNCTION, to say which function to check")
    if backend and (export or shipped):
        raise UsageError("--backend is for torch.compile, which --export and --shipped leave out")
    run = partial(check_export, shipped=shipped) if export or shipped else partial(check, backend=backend)
    limits = Limits(call_time, memory or psutil.virtual_memory().available >> 20)
    with tempfile.NamedTemporaryFile("w") as stacks:
        child = Child(partial(_work, partial(run, **settings), target, arguments, stacks), limits)
        try:
            result = _result_of(child, stacks, settings["time"], settings["accept"])
        finally:
            show_progress(None)
            if not child.ended:
                child.kill()
    console().print(str(result))
    return int(any(report.severity.rank <= Severity(fail_on).rank for report in result.findings))
