"""The function behind an exception or a death, read off the traceback of the script."""

import builtins
import re
from pathlib import Path

from shapefuzz.oracles.finding import DEATHS
from shapefuzz.oracles.properties import PropertyName
from shapefuzz.reports.report import Report
from shapefuzz.triage.locating.causes import PASSING_ON
from shapefuzz.triage.locating.culprit import KERNELS

_FRAME = re.compile(r'File "([^"<]+)", line \d+,? in (\S+)(?:\n    (.*))?')
# Python itself raises these at a slip in the code. torch's C++ raises a RuntimeError.
_SLIPS = ("TypeError", "AttributeError", "KeyError", "ValueError", "OverflowError", "ZeroDivisionError")


def is_plugin(file: str, report: Report) -> bool:
    return Path(file).name in {Path(plugin).name for plugin in report.plugins}


def _name(file: str, function: str) -> str:
    return f"{file if file.startswith('torch/') else Path(file).name}:{function}"


def raised_in(report: Report) -> tuple[str, bool]:
    """The place, and whether it is at fault. It is not if it passes on another's error, or checks another's work."""
    frames = [frame for frame in _FRAME.findall(report.log) if frame[0] != "repro.py"]
    if report.aspect in DEATHS:  # These list the innermost frame first.
        ours = [frame for frame in frames if frame[0].startswith("torch/") or is_plugin(frame[0], report)]
        if not ours:
            return "", False
        file, function, _ = ours[0]
        # Where time or memory runs out is chance. Below the last frame of torch is its C++, unless a library shows.
        is_own = bool(KERNELS.search(file)) or ours[0] != frames[0]
        return _name(file, function), is_plugin(file, report) or (
            is_own and report.aspect in (PropertyName.SEGFAULT, PropertyName.ABORT)
        )
    exception, site = report.cause.partition(" ")[0], "".join(report.cause.split()[2:3])
    at = max((position for position, frame in enumerate(frames) if frame[1] == site), default=len(frames))
    if in_plugins := [frame for frame in frames[at:] if is_plugin(frame[0], report)]:
        return _name(*in_plugins[-1][:2]), True
    if site == "_call_impl" or at == len(frames):
        return "" if site == "_call_impl" else site, False
    file, function, line = frames[at]
    place = _name(file, function)
    # An assertion, or an exception class of torch's own, reports what went wrong elsewhere.
    refuses = line.startswith(("raise ", "torch._check")) and hasattr(builtins, exception)
    slips = exception in _SLIPS and at == len(frames) - 1 and not PASSING_ON.fullmatch(place)
    is_own = bool(KERNELS.search(file)) or slips or (refuses and exception != "AssertionError")
    return place, is_own and exception != "RecursionError"
