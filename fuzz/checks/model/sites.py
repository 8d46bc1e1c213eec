"""Places in the user's code, read off a live stack, a traceback or a node of a graph."""

import linecache
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any
from unittest.mock import patch

import torch

import shapefuzz.oracles

_TORCH, _SHAPEFUZZ, _ORACLES = (f"{Path(package.__path__[0])}/" for package in (torch, shapefuzz, shapefuzz.oracles))
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_FRAME = re.compile(r'File "([^"]+)", line (\d+)')


def is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


@cache
def is_model_code(file: str) -> bool:
    """The user's own code, or a library of models such as transformers."""
    is_generated = file.startswith(("<frozen", "<eval_with_key", "<_", "<string>")) or "torchinductor" in file
    is_standard = file.startswith(_STANDARD_LIBRARY) and not is_installed(file)
    return not (file.startswith((_TORCH, _SHAPEFUZZ, _ORACLES)) or is_generated or is_standard)


@dataclass(frozen=True)
class Site:
    """`lines` are the files and line numbers of model code on the stack, outermost first.

    It is `in_torch` if the innermost of them only calls a module of `torch.nn`, inside which the place is.
    """

    lines: tuple[tuple[str, int], ...] = ()
    module: str = ""
    in_torch: bool = False

    @classmethod
    def of(cls, lines: Iterable[tuple[str, int | None]], module: str = "") -> "Site":
        return cls(tuple((file, line) for file, line in lines if line and is_model_code(file)), module)

    @property
    def own_line(self) -> tuple[str, int] | None:
        """The innermost line that the user wrote, or else the innermost one of a library."""
        own = [line for line in self.lines if not is_installed(line[0])] or self.lines
        return own[-1] if own else None

    @property
    def location(self) -> str | None:
        return "{}:{}".format(*self.own_line) if self.own_line else None

    @property
    def code(self) -> str:
        return linecache.getline(*self.own_line).strip() if self.own_line else ""

    def __str__(self) -> str:
        parts = [self.location and f"{self.location} `{self.code}`", self.module and f"in submodule {self.module}"]
        return " ".join(filter(None, parts)) or "torch's own code"


class Sites:
    """Knows the names of a model's submodules."""

    def __init__(self, modules: Iterable[torch.nn.Module]) -> None:
        self._names = {id(child): name for module in modules for name, child in module.named_modules()}

    def _of_frames(self, frames: Iterable[tuple[FrameType, int]]) -> Site:
        """`frames` go outwards. They end where this package made the call."""
        lines: list[tuple[str, int]] = []
        module, in_torch = "", False
        for frame, line in frames:
            if frame.f_code.co_filename.startswith(_SHAPEFUZZ) and frame.f_code.co_name in ("run", "prepare"):
                break
            lines.append((frame.f_code.co_filename, line))
            if frame.f_code.co_name == "forward":
                module = module or self._names.get(id(frame.f_locals.get("self")), "")
                in_torch |= not Site.of(lines).lines
        return replace(Site.of(reversed(lines), module), in_torch=in_torch)

    def here(self, frame: FrameType | None = None) -> Site:
        # Dynamo does not run the code, but keeps track of where in it it is.
        if traced := Site.of((at.filename, at.lineno) for at in torch._guards.TracingContext.extract_stack()).lines:
            return Site(traced)
        return self._of_frames(traceback.walk_stack(frame or sys._getframe()))

    def of_error(self, error: BaseException) -> Site:
        site = self._of_frames(reversed(list(traceback.walk_tb(error.__traceback__))))
        return site if site.lines else in_text(str(error), site.module)


def in_text(text: str, module: str = "") -> Site:
    return Site.of(((file, int(line)) for file, line in _FRAME.findall(text)), module)


def of_node(node: Any) -> Site:
    path = next((path for path, _ in reversed(node.meta.get("nn_module_stack", {}).values())), "")
    path = re.sub(r"\._modules\['([^']*)'\]|\[(\d+)\]", lambda found: f".{found[1] or found[2]}", path)
    return in_text(node.meta.get("stack_trace") or "", re.sub(r"^[LG]\['\w+'\]\.?", "", path))


def keeping_helpers() -> AbstractContextManager[Any]:
    """Export gives a node only the frames of `forward`. With this it has those of the functions that they call too."""

    def of_model(tracer: object, stack: traceback.StackSummary) -> traceback.StackSummary:
        start = next((place for place, frame in enumerate(stack) if frame.filename.endswith("export/_trace.py")), 0)
        return traceback.StackSummary.from_list([frame for frame in stack[start:] if is_model_code(frame.filename)])

    return patch.object(torch.fx.proxy.TracerBase, "_filter_traceback_frames", of_model, create=True)
