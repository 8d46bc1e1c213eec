"""Running a check in a fork, so that a kernel that dies is a finding and the caller lives on."""

import faulthandler
import os
from collections.abc import Callable, Sequence
from dataclasses import replace

import psutil
import torch

from shapefuzz.checks.result import NoVerdict
from shapefuzz.checks.session import Session
from shapefuzz.oracles.finding import Side
from shapefuzz.process.executor import HarnessFailure, death
from shapefuzz.process.isolation import Died, HarnessError, Limits, Send, run_child
from shapefuzz.reports.report import report_of
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.model import Case
from shapefuzz.triage.reduce import Edit

_SECONDS_FOR_A_CALL = 120


def _fork_can_differentiate(limits: Limits) -> bool:
    """It cannot once this process has run a backward pass on a machine with an accelerator."""

    def differentiate(send: Send) -> None:
        with torch.inference_mode(False):
            torch.ones((), requires_grad=True).backward()

    return not any(isinstance(message, Died | HarnessError) for message in run_child(differentiate, limits))


def _add_death(session: Session, how: str, case: Case, side: Side, limits: Limits, edits: Sequence[Edit]) -> None:
    variant = "fake.static" if side.variant == "real" else side.variant
    case = replace(case.with_calls([*side.earlier, side.call]), variants=(variant,))
    session.executor = replace(session.executor, limits=limits)
    finding = death(how, side)
    can_reduce = edits and how not in ("hang", "out of memory")
    session.add(session.reduced(case, finding, edits) if can_reduce else report_of(case, finding))
    session.result.notes.append("the check ended there, with its process")


def survive(session: Session, check: Callable[[], None], edits: Sequence[Edit], needs_backward: bool) -> None:
    """Leaves the session as `check` does. Where a fork could not do the work, it runs in this process."""
    limits = Limits(_SECONDS_FOR_A_CALL, psutil.virtual_memory().available >> 20)
    can_fork = hasattr(os, "fork") and not torch.cuda.is_initialized()
    if not can_fork or (needs_backward and not _fork_can_differentiate(limits)):
        return check()

    def work(send: Send) -> None:
        faulthandler.disable()
        session.executor = replace(session.executor, on_run=lambda case, side: send((case, side)))
        try:
            check()
            send({name: getattr(session, name) for name in ("result", "reached", "reasons", "undone")})
        except (UsageError, NoVerdict) as error:
            send(error)

    last, runs = None, 0
    for message in run_child(work, limits):
        match message:
            case (Case() as case, Side() as side):
                last, runs = (case, side), runs + 1
            case dict():
                vars(session).update(message)
            case Exception():
                raise message
            case HarnessError(text):
                raise HarnessFailure(text)
            case Died("hang") if runs <= 1:  # The kernel waits for threads of the caller, which a fork lacks.
                check()
            case Died(how) if last:
                _add_death(session, how, *last, limits, edits)
            case Died(how):
                raise NoVerdict(f"the process of the check died ({how}) before the op was called")
    return None
