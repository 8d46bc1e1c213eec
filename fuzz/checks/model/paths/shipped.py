"""The artefact that the user ships."""

import os
import zipfile
from typing import Any

import torch

from shapefuzz.checks.model.paths.artefact import Artefact
from shapefuzz.checks.model.search.dims import Dim
from shapefuzz.checks.model.subject import Subject
from shapefuzz.strategies.errors import UsageError


def load_shipped(shipped: Any) -> tuple[Any, str]:
    """The artefact, and source that makes `function` from `shipped`."""
    if isinstance(shipped, torch.export.ExportedProgram):
        return shipped, "function = shipped.module()"
    if callable(shipped):
        return shipped, "function = shipped"
    if not isinstance(shipped, str | os.PathLike):
        raise UsageError(
            f"shipped must be an ExportedProgram, a .pt2 file or a callable, not a {type(shipped).__name__}"
        )
    path = os.path.expanduser(shipped)
    try:
        with zipfile.ZipFile(path) as archive:
            is_compiled = any("/aotinductor/" in name for name in archive.namelist())
        if is_compiled:
            from torch._inductor import aoti_load_package

            return aoti_load_package(path), f"function = torch._inductor.aoti_load_package({path!r})"
        return torch.export.load(path), f"function = torch.export.load({path!r}).module()"
    except Exception as error:
        raise UsageError(f"{path} cannot be loaded as a .pt2 file: {error}") from error


class Shipped(Artefact):
    variant = "export.shipped"

    def __init__(self, subject: Subject, dims: list[Dim], artefact: Any, setup: str) -> None:
        super().__init__(subject, dims)
        self.setup = setup
        self.use(artefact)
        self.is_jit_trace = isinstance(artefact, torch.jit.TracedModule | torch.jit.ScriptFunction)
        self.takes_any_layout = isinstance(self._function, torch.nn.Module)
        self.can_restart = isinstance(self._function, torch.nn.Module) or not subject.state.changed
